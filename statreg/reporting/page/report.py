"""Write a fit's report as one self-contained page."""

import os
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from statreg.core.errors import OptionError, recording
from statreg.core.files import as_path, write_text
from statreg.core.options import proportion, public
from statreg.core.protocols import fit_within, is_search_result, require_fit
from statreg.reporting.page.sections import sections, summary_of
from statreg.tables.html import table_html


@public
def report(fit: Any, path: str | os.PathLike[str], *, title: str | None = None, level: float = 0.95) -> Path:
    """Write one HTML page on a fit or a selection, to open without a network and send as it is. Returns the path.

    It holds the rows used and dropped, the coefficients, tests of the terms, the findings of `check`, diagnostic and
    effect plots, and the call and versions that reproduce the fit. `level` is that of all limits.
    """
    target = as_path(path)
    if target.suffix.lower() not in (".html", ".htm"):
        raise OptionError(f"The report is a web page, so its name must end in .html, which '{target.name}' does not.")
    level = proportion("level", level)
    selection = fit if is_search_result(fit) else None
    fit = require_fit(fit_within(fit), "report()")
    with recording(quiet=True):
        summary, parts = summary_of(fit, level), sections(fit, selection, level)
    formula = fit.spec.formula
    page = _template().render(
        title=f"{summary.title}: {formula}" if title is None else title,
        heading=summary.title if title is None else title,
        formula=formula,
        overview=[*[("Model", summary.title)] * (title is not None), *(f for f in summary.above if f[0] != "Formula")],
        warnings=summary.warnings,
        sections=parts,
    )
    write_text(target, page)
    return target


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__ or "", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    # The table writer escapes every cell itself.
    environment.filters["table_html"] = lambda table: Markup(table_html(table))
    return environment.get_template("report.html.jinja")
