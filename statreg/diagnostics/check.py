"""Run every check that applies to a fit, and say in plain words what is wrong."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from statreg.core.errors import counted, recording
from statreg.core.options import public
from statreg.core.protocols import Fit
from statreg.diagnostics.checks import design, errors, mean, rows, spread
from statreg.diagnostics.checks.evidence import Evidence, Finding, skipped
from statreg.diagnostics.residuals import plain_fits
from statreg.tables.frames import frame_table
from statreg.tables.table import FilePath, Summary, Writable

Rule = Callable[[Evidence], Finding | None]

_OF_RESIDUALS: dict[str, Rule] = {
    "curvature": mean.check_curvature,
    "variance": spread.check_variance,
    "dispersion": spread.check_dispersion,
    "zeros": spread.check_zeros,
    "normality": errors.check_normality,
    "independence": errors.check_independence,
    "outliers": rows.check_outliers,
    "influence": rows.check_influence,
}
_OF_PREDICTORS: dict[str, Rule] = {
    "extreme values": rows.check_extremes,
    "collinearity": design.check_collinearity,
    "events": design.check_events,
}
MOST_IMPUTATIONS = 5
_SEVERITIES = ("high", "moderate", "low", "")


@dataclass(frozen=True, repr=False)
class Checkup(Writable):
    """`results` holds every check: the problems first, worst first, then those passed and those not run."""

    formula: str
    results: tuple[Finding, ...]

    @property
    def findings(self) -> tuple[Finding, ...]:
        """The problems."""
        return self.with_status("problem")

    @property
    def ok(self) -> bool:
        return not self.findings

    def with_status(self, status: str) -> tuple[Finding, ...]:
        return tuple(result for result in self.results if result.status == status)

    def tidy(self) -> pd.DataFrame:
        """A row for each check: `check, status, severity, message, advice, rows`."""
        names = ["check", "status", "severity", "message", "advice", "rows"]
        return pd.DataFrame([[getattr(result, name) for name in names] for result in self.results], columns=names)

    @property
    def verdict(self) -> str:
        return f"{counted(len(self.findings), 'problem')} found" if self.findings else "No problems found"

    @property
    def not_run(self) -> str:
        """The checks that did not apply, grouped by their reason."""
        reasons: dict[str, list[str]] = {}
        for result in self.with_status("skipped"):
            reasons.setdefault(result.message, []).append(result.check)
        return "; ".join(f"{', '.join(checks)} ({reason})" for reason, checks in reasons.items())

    def as_summary(self) -> Summary:
        problems = tuple(
            line
            for one in self.findings
            for line in ((one.check.capitalize(), f"[{one.severity}] {one.message}"), ("", one.advice))
            if line[1]
        )
        closing = (("Passed", ", ".join(one.check for one in self.with_status("passed"))), ("Not run", self.not_run))
        return Summary(f"{self.verdict} in {self.formula}", problems, below=tuple(line for line in closing if line[1]))

    @public
    def to_csv(self, path: FilePath | None = None) -> str:
        """The rows of `tidy()`."""
        return frame_table(self.tidy().drop(columns="rows")).to_csv(path)


@public
def check(fit: Any) -> Checkup:
    """Check a fit's assumptions, and say what is wrong, how much it matters and what to try next.

    A problem is reported only if it is both beyond chance and large enough to matter, so a sound model gets a clean
    report at any size. `.findings` lists the problems, `.ok` says there are none, and `.tidy()` shows every check.
    """
    fits = plain_fits(fit, "check()")
    by_check: dict[str, list[Finding]] = {}
    with recording(quiet=True):
        for name, result in (pair for one in fits[:MOST_IMPUTATIONS] for pair in _results(one)):
            if result is not None:
                by_check.setdefault(name, []).append(replace(result, check=name))
    notes = fit.notes if len(fits) > 1 else fits[0].notes
    results = [Finding("problem", note, "high", check="fitting") for note in notes]
    # Over several imputations, the middle verdict stands.
    results += [sorted(found, key=_urgency)[len(found) // 2] for found in by_check.values()]
    return Checkup(fits[0].spec.formula, tuple(sorted(results, key=_urgency)))


def _urgency(result: Finding) -> tuple[int, bool]:
    return _SEVERITIES.index(result.severity), result.status == "skipped"


def _results(fit: Fit) -> Iterator[tuple[str, Finding | None]]:
    evidence = Evidence(fit, fit.rows("check()"))
    obstacle = None
    if fit.outcome == "categories":
        obstacle = skipped("a model of categories has no residuals")
    elif evidence.is_exact:
        obstacle = skipped("the fit is exact")
    for name, rule in _OF_RESIDUALS.items():
        # Each of a few events stands out so far that it would pass for a pattern, or for an influential row.
        if name in ("curvature", "independence", "influence") and evidence.is_sparse:
            yield name, skipped("there are too few events")
        elif obstacle is None:
            yield name, rule(evidence)
        elif name not in ("dispersion", "zeros"):
            yield name, obstacle
    for name, rule in _OF_PREDICTORS.items():
        yield name, rule(evidence)
