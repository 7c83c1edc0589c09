"""The result of a hypothesis test."""

import html
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import pandas as pd

from statreg.core.distributions import chi_squared_p_value
from statreg.core.numbers import format_number, format_p_statement

_SHOWN_AS = {"std_error": "Std. error", "cohens_d": "Cohen's d", "hedges_g": "Hedges' g"}


@dataclass(frozen=True, kw_only=True, repr=False)
class TestResult:
    """`df` is a number, a pair for F, or None. `details` holds further named figures, readable as attributes."""

    __test__ = False  # not a test class, whatever pytest makes of the name

    name: str
    null: str
    symbol: str
    statistic: float
    p_value: float
    df: float | tuple[float, float] | None = None
    estimate: float | None = None
    conf_low: float | None = None
    conf_high: float | None = None
    level: float = 0.95
    details: Mapping[str, float] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    @classmethod
    def chi_squared(cls, name: str, null: str, statistic: float, df: float, **others: Any) -> Self:
        p_value = float(chi_squared_p_value(statistic, df))
        return cls(name=name, null=null, symbol="χ²", statistic=statistic, df=df, p_value=p_value, **others)

    def __getattr__(self, name: str) -> float:
        try:
            return float(self.__dict__["details"][name])
        except KeyError:
            raise AttributeError(f"This test result has no '{name}'") from None

    def tidy(self) -> pd.DataFrame:
        """The test as one row."""
        df = dict(zip(("df", "df_denominator"), self._dfs(), strict=False))
        limits = {name: getattr(self, name) for name in ("estimate", "conf_low", "conf_high")}
        figures = {"test": self.name, "statistic": self.statistic, **df, "p_value": self.p_value, **limits}
        return pd.DataFrame([{name: value for name, value in figures.items() if value is not None} | {**self.details}])

    def sentence(self) -> str:
        """The result as a paper would print it."""
        dfs = ", ".join(f"{df:.0f}" if float(df).is_integer() else f"{df:.1f}" for df in self._dfs())
        symbol = f"{self.symbol}({dfs})" if dfs else self.symbol
        text = f"{symbol} = {format_number(self.statistic, 3)}, {format_p_statement(self.p_value)}"
        if self.estimate is None:
            return text
        limits = ""
        if self.conf_low is not None and self.conf_high is not None:
            limits = f", {100 * self.level:g}% CI [{format_number(self.conf_low)}, {format_number(self.conf_high)}]"
        return f"estimate = {format_number(self.estimate)}{limits}, {text}"

    def _dfs(self) -> tuple[float, ...]:
        return () if self.df is None else self.df if isinstance(self.df, tuple) else (self.df,)

    def __repr__(self) -> str:
        details = ", ".join(
            f"{_SHOWN_AS.get(name, name.replace('_', ' '))} {format_number(value)}"
            for name, value in self.details.items()
        )
        lines = [self.name, f"Null hypothesis: {self.null}", self.sentence(), details, *self.notes]
        return "\n".join(filter(None, lines))

    def _repr_html_(self) -> str:
        name, *lines = map(html.escape, repr(self).splitlines())
        return f'<div class="statreg tex2jax_ignore mathjax_ignore"><h4>{name}</h4><p>{"<br>".join(lines)}</p></div>'
