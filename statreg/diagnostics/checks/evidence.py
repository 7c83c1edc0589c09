"""What the rules read, and what they return."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from statreg.core.arrays import Array, Rows
from statreg.core.design import Design
from statreg.core.errors import listing
from statreg.diagnostics.correlation import centred_ranks
from statreg.diagnostics.residuals import KNOWN_DISPERSION, Residuals, sample_rows
from statreg.formula.coding import NumberCoding

# Each rule's chance of a false alarm, so that a sound model passes all of them about 99 times in 100.
ALPHA = 0.002
# A pattern large enough to matter shows plainly in this many rows. Single rows are sought among all of them.
PATTERN_ROWS = 20_000
LEAST_EVENTS = 3.0
FITTED = "the fitted value"

Status = Literal["problem", "passed", "skipped"]
Severity = Literal["high", "moderate", "low", ""]


@dataclass(frozen=True)
class Finding:
    """What one check saw. A problem has a `severity`, and `advice` on what to try; `rows` are index labels."""

    status: Status
    message: str
    severity: Severity = ""
    advice: str = ""
    rows: tuple[Hashable, ...] = ()
    check: str = ""


def problem(severity: Severity, message: str, advice: str, rows: Sequence[Hashable] = ()) -> Finding:
    return Finding("problem", message, severity, advice, tuple(rows))


def passed(message: str) -> Finding:
    return Finding("passed", message)


def skipped(reason: str) -> Finding:
    return Finding("skipped", reason)


def graded(size: float, moderate: float, high: float) -> Severity:
    return "high" if size >= high else "moderate" if size >= moderate else "low"


@dataclass(frozen=True, eq=False)
class Evidence(Residuals):
    """The residuals, with the sample of rows on which patterns are sought."""

    @cached_property
    def sample(self) -> Rows:
        return sample_rows(self.count, PATTERN_ROWS)

    @cached_property
    def design(self) -> Design:
        return self.training.design.take(self.sample)

    @cached_property
    def numbers(self) -> dict[str, Array]:
        """The data's own columns behind the numeric variables, on the rows used."""
        encoder, data, used = self.fit.encoder, self.training.data, self.training.used
        variables = [node for node in encoder.terms.variables if isinstance(encoder.codings[node.text], NumberCoding)]
        names = dict.fromkeys(name for node in variables for name in node.names() if name in data.columns)
        columns = {name: data[name] for name in names}
        numbers = {name: c.to_numpy(float, na_value=np.nan) for name, c in columns.items() if c.dtype.kind in "fiu"}
        return numbers if used is None else {name: values[used] for name, values in numbers.items()}

    @cached_property
    def axes(self) -> dict[str, Array]:
        """The numbers along which a pattern may run, on the sample, by the name that a message uses."""
        axes = {f"'{name}'": values[self.sample] for name, values in self.numbers.items()}
        # A shrunken or flexible fit leaves residuals that rise with its fitted values, whatever the truth.
        if self.working is not None or "variance" in self.fit.assumptions:
            predictor = self.predictor(self.sample)
            if (spread := np.ptp(predictor)) > 1e-12 * np.abs(predictor).max():
                axes[FITTED] = np.round((self.rising * (predictor - predictor[0])) / spread, 10)
        return axes

    @property
    def rising(self) -> int:
        """−1 for a link under which the mean falls as the linear predictor grows."""
        return -1 if self.link_name.startswith("inverse") else 1

    @cached_property
    def ranks(self) -> dict[str, Array]:
        """Ranks keep a few far values from making a pattern."""
        return {name: centred_ranks(values) for name, values in self.axes.items()}

    @cached_property
    def events(self) -> float | None:
        """What a binomial or count model learns from: the occurrences of the rarer outcome, or the total count."""
        response, weights = self.training.response, self.training.weights
        if self.working is None or not (self.fit.outcome == "binary" or self.family in KNOWN_DISPERSION):
            return None
        total = float(response.sum() if weights is None else np.sum(weights * response))
        if self.fit.outcome == "binary":
            return min(total, (self.count if weights is None else float(weights.sum())) - total)
        # A response in fractions has no natural unit.
        return max(total, float(np.count_nonzero(response)))

    @property
    def slopes(self) -> float:
        """Absorbed effects bias the other estimates of a binomial model, but not those of a model of counts."""
        spared = self.fit.absorbed and self.fit.outcome != "binary"
        return max(self.training.design.width if spared else self.count - self.df - 1, 1)

    @property
    def is_sparse(self) -> bool:
        return self.events is not None and self.events < LEAST_EVENTS * self.slopes

    def labels(self, positions: Array) -> list[Hashable]:
        labels: list[Hashable] = self.training.index[positions].tolist()
        return labels


def name_rows(labels: Sequence[Hashable], most: int = 3) -> str:
    """row 5; rows 5, 'Fiat' and 2 more."""
    shown = listing(labels, most)
    numbered = all(isinstance(label, int) for label in labels[:most])
    return f"row{'s' * (len(labels) > 1)} {shown.replace(chr(39), '') if numbered else shown}"
