"""A measured figure beside its target."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    target: str
    met: bool | None

    def cells(self):
        return [self.name, f"{self.value:,.6g}", self.target, {True: "met", False: "MISSED", None: ""}[self.met]]


def under(name, value, limit):
    return Figure(name, value, f"under {limit:g}", bool(value < limit))


def at_most(name, value, limit):
    return Figure(name, value, f"at most {limit:g}", bool(value <= limit))


def above(name, value, limit):
    return Figure(name, value, f"above {limit:g}", bool(value > limit))


def at_least(name, value, limit):
    return Figure(name, value, f"at least {limit:g}", bool(value >= limit))


def within(name, value, low, high):
    return Figure(name, value, f"{low:g} to {high:g}", bool(low <= value <= high))


def equal(name, value, target, decimals=0):
    """Met when the value rounds to the target."""
    return Figure(name, value, f"{target:,.{decimals}f}", bool(abs(value - target) <= 0.5 * 10**-decimals))


def noted(name, value):
    """A figure with no target, which helps to read the others."""
    return Figure(name, value, "", None)
