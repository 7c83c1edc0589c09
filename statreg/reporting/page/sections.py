"""What the report says, section by section, as plain values."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import pandas as pd

from statreg.core.errors import StatregError, counted, listing, recording
from statreg.core.numbers import digits_to_resolve, format_number
from statreg.core.protocols import is_parametric
from statreg.diagnostics.check import check
from statreg.diagnostics.checks.evidence import Finding
from statreg.diagnostics.figures import plot_fit, usual_panels
from statreg.diagnostics.residuals import plain_fits
from statreg.formula.encoder import INTERCEPT
from statreg.inference.anova import anova
from statreg.inference.effects.means import curve
from statreg.inference.effects.predictors import Predictors, predictor_names
from statreg.plots.canvas import COLOURS, canvas
from statreg.reporting.describe import describe
from statreg.reporting.page.call import script, versions
from statreg.reporting.page.images import Image, image
from statreg.tables.frames import frame_table
from statreg.tables.table import Facts, Table

MOST_EFFECTS, MOST_DOTS, MOST_DESCRIBED, MOST_LEVELS = 12, 40, 30, 12
# Tests on the deviance refit once a term. Past this many rows times terms, Wald tests stand in: they agree by then.
MOST_REFITTED = 1_000_000
_PANEL = (4.8, 3.5)
_RATIOS = {"logit": "odds ratios", "log": "ratios of means"}


@dataclass
class Section:
    anchor: str
    title: str
    paragraphs: list[str] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)
    facts: Facts = ()
    images: list[Image] = field(default_factory=list)
    code: str = ""
    notes: list[str] = field(default_factory=list)

    @contextmanager
    def part(self, what: str) -> Iterator[None]:
        """A part that this fit cannot give leaves its reason among the notes, as does any warning."""
        with recording(quiet=True) as warnings:
            try:
                yield
            except StatregError as error:
                warnings.append(f"{what} is left out. {error}")
        self.notes += [note for note in warnings if note not in self.notes]


def sections(fit: Any, selection: Any, level: float) -> list[Section]:
    rows = plain_fits(fit, "report()")[0].training is not None
    found = [
        _data(fit),
        _search(fit, selection),
        _estimates(fit, level, rows),
        _term_tests(fit),
        _checks(fit) if rows else None,
        _effects(fit, level) if rows else None,
        _reproduction(fit),
    ]
    if not rows and found[0] is not None:
        found[0].notes.append(
            "This fit does not hold its rows, so the report has no description of the variables, checks or effect "
            "plots. For those, report on a fresh fit, or on one saved with rows=True."
        )
    return [section for section in found if section is not None]


def _data(fit: Any) -> Section:
    section, counts = Section("data", "Data"), fit.counts
    if counts.used == counts.total:
        section.paragraphs.append(f"All {counted(counts.total, 'row')} were used.")
    else:
        parts = [
            ("Given", counts.total),
            ("Outside the subset", counts.outside_subset),
            ("Dropped for missing values", counts.missing),
            *((f"{name} missing", count) for name, count in list(counts.missing_by_column.items())[:MOST_DESCRIBED]),
            ("With zero weight", counts.zero_weight),
            ("Used", counts.used),
        ]
        cells = tuple((label, f"{count:,}", f"{count / counts.total:.1%}") for label, count in parts if count)
        first = 2 + bool(counts.outside_subset)
        nested = frozenset(range(first, first + min(len(counts.missing_by_column), MOST_DESCRIBED)))
        section.tables.append(Table(("Rows", "Count", "Share"), cells, title="Rows used and dropped", indented=nested))
    if fit.training is not None:
        with section.part("The description of the variables"):
            _describe(section, fit)
    return section


def _describe(section: Section, fit: Any) -> None:
    data, used = fit.training.data, fit.training.used
    names = [
        name for name in dict.fromkeys([*fit.encoder.terms.response.names(), *predictor_names(fit)]) if name in data
    ]
    frame = data[names[:MOST_DESCRIBED]] if used is None else data[names[:MOST_DESCRIBED]].take(used)
    predictors = Predictors(fit, "report()")
    coded = [name for name in frame if name in predictors.modelled and predictors.is_factor(name)]
    frame = frame.astype({name: "category" for name in coded if frame[name].dtype.kind in "iuf"})
    texts = (name for name, column in frame.items() if column.dtype.kind not in "biufM")
    wide = {name: count for name in texts if (count := frame[name].nunique()) > MOST_LEVELS}
    if len(frame.columns) > len(wide):
        section.tables.append(describe(frame.drop(columns=list(wide)), title="In the rows used"))
    section.notes += [f"'{name}' has {count:,} levels, too many to list." for name, count in wide.items()]
    if len(names) > MOST_DESCRIBED:
        section.notes.append(f"The table shows the first {MOST_DESCRIBED} of {len(names):,} variables.")


def _search(fit: Any, selection: Any) -> Section | None:
    """The path that chose the terms, or the amount of shrinkage."""
    if selection is None and getattr(fit, "trace", None) is None:
        return None
    section = Section("search", "Model choice")
    with section.part("The plot of the search"):
        if selection is None:
            section.images += [image(partial(fit.plot, kind)) for kind in ("cv", "path")]
            return section
        if hasattr(selection, "dropped"):
            left_out = f"It left out {listing(selection.dropped, 30)}." if selection.dropped else "It kept them all."
            candidates = counted(len(selection.terms) + len(selection.dropped), "term")
            section.paragraphs.append(f"The search chose among {candidates}. {left_out}")
        section.images.append(image(selection.plot))
    return section


def summary_of(fit: Any, level: float) -> Any:
    """At this level, where the model has limits."""
    return fit.summary(level=level) if is_parametric(fit) else fit.summary()


def _estimates(fit: Any, level: float, rows: bool) -> Section:
    summary = summary_of(fit, level)
    section = Section("estimates", "Coefficients" if hasattr(fit, "coef") else "Fit", facts=summary.below)
    section.tables += summary.tables
    ratios = None if fit.family is None or not is_parametric(fit) else _RATIOS.get(fit.family.link_name)
    if ratios == "ratios of means" and fit.outcome != "continuous":
        ratios = "rate ratios" if fit.outcome == "count" else "risk ratios"
    if not hasattr(fit, "coef") or not fit.encoder.terms.terms:
        return section
    with section.part("The plot of the coefficients"):
        if ratios:
            section.tables.append(_ratio_table(fit.tidy(level, exponentiate=True), ratios, level))
        if is_parametric(fit) or fit.coef.ndim == 1:
            _plot_coefficients(section, fit, level=level, exponentiate=bool(ratios), per_sd=rows)
        else:
            section.images.append(image(fit.plot, "The coefficients"))
    return section


def _ratio_table(tidy: pd.DataFrame, name: str, level: float) -> Table:
    cells = []
    for row in tidy[(tidy["term"] != INTERCEPT) & tidy["estimate"].notna()].itertuples():
        digits = digits_to_resolve(row.estimate, row.estimate * row.std_error)
        cells.append((row.term, *(format_number(x, digits) for x in (row.estimate, row.conf_low, row.conf_high))))
    return Table(("Term", "Ratio", f"{100 * level:g}% low", f"{100 * level:g}% high"), tuple(cells), title=f"As {name}")


def _plot_coefficients(section: Section, fit: Any, **options: Any) -> None:
    """Of as many whole terms as fit, the narrowest first. `tidy()` leaves out a smooth's own coefficients."""
    estimates, listed = getattr(fit, "estimates", None), set(fit.tidy()["term"])
    names = fit.encoder.names if estimates is None else estimates.names
    by_term = fit.encoder.term_columns if estimates is None else estimates.terms
    own = {term: [names[j] for j in columns if names[j] in listed] for term, columns in by_term.items()}
    shown: set[str] = set()
    for coefficients in sorted(own.values(), key=len):
        if len(shown) + len(coefficients) <= MOST_DOTS:
            shown.update(coefficients)
    if not shown:
        return
    chosen = [name for name in names if name in shown]
    section.images.append(image(partial(plot_fit, fit, "coefficients", terms=chosen, **options), "The coefficients"))
    if options["per_sd"]:
        section.notes.append("In the plot, “per SD” is the effect of one standard deviation, so that units compare.")
    if left_out := [term for term, coefficients in own.items() if not shown.issuperset(coefficients)]:
        section.notes.append(f"The plot has no room for {listing(left_out)}.")


def _term_tests(fit: Any) -> Section | None:
    # A selection's summary has its own tests of the terms, which allow for the search.
    if not is_parametric(fit) or fit.searched or not fit.estimates.terms:
        return None
    section = Section("terms", "Tests of terms")
    slow = fit.family is not None and fit.counts.used * len(fit.estimates.terms) > MOST_REFITTED
    with section.part("The table"):
        tests: pd.DataFrame = anova(fit, type=2, test="wald" if slow else None)
        section.paragraphs.append("Each whole term is tested after all the others, apart from its own interactions.")
        # A χ² test has no residual df to show.
        section.tables.append(frame_table(tests.loc[:, (tests != math.inf).any()]))
    return section


def _checks(fit: Any) -> Section:
    section, (plain, *others) = Section("checks", "Checks"), plain_fits(fit, "report()")
    with section.part("The list of checks"):
        checkup = check(fit)
        # The fit's own warnings stand at the top of the page.
        section.findings += [finding for finding in checkup.findings if finding.check != "fitting"]
        count = len(section.findings)
        section.paragraphs.append(f"The checks found {counted(count, 'problem') if count else 'no problems'}.")
        section.facts = tuple((f"✓ {one.check.capitalize()}", one.message) for one in checkup.with_status("passed"))
        if checkup.not_run:
            section.facts += (("Not run", checkup.not_run),)
    with section.part("The plot of the residuals"):
        if fit.outcome == "categories":
            section.images.append(image(partial(plot_fit, plain, "predicted")))
        else:
            section.images += [image(partial(_panel, draw)) for draw in usual_panels(plain)]
        section.notes += ["The plots show the first imputation."] * bool(others)
    return section


def _effects(fit: Any, level: float) -> Section | None:
    views = _effect_views(fit)
    if not views:
        return None
    section = Section("effects", "Effects")
    limits = ""
    for names in views[:MOST_EFFECTS]:
        with section.part(f"The plot for {listing(names)}"):
            result = curve(fit, names, level=level)
            section.images.append(image(partial(_panel, result.plot)))
            if result.tidy()["conf_low"].notna().any():
                narrow = ", too narrow since they ignore the search" * fit.searched
                limits = f" Bands and bars are {100 * level:g}% confidence limits{narrow}."
    if section.images:
        section.paragraphs.append(
            "Predictions as one predictor changes, with other numbers at their means and other factors averaged. "
            f"Each plot has its own scale.{limits}"
        )
    if len(views) > MOST_EFFECTS:
        section.notes.append(f"These are the first {MOST_EFFECTS} of {len(views):,} plots. sr.curve draws any other.")
    return section


def _effect_views(fit: Any) -> list[list[str]]:
    """A plot for each two columns that interact, with a number along the axis, and one for each other column."""
    predictors, views = Predictors(fit, "report()"), []
    for linked in predictors.linked:
        pair = sorted((name for name in predictors.modelled if name in linked), key=predictors.is_factor)
        if len(pair) == 2 and pair not in views:
            crowded = predictors.is_factor(pair[1]) and len(predictors.levels(pair[1])) > len(COLOURS)
            views += [] if crowded else [pair]
    return views + [[name] for name in predictors.modelled if not any(name in pair for pair in views)]


def _panel(draw: Callable[..., object]) -> Any:
    with canvas(size=_PANEL) as (figure, (axes,)):
        draw(ax=axes)
    return figure


def _reproduction(fit: Any) -> Section:
    return Section("reproduce", "To reproduce", code=script(fit), notes=[f"This report was made with {versions()}."])
