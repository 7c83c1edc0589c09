"""Figures as images that live inside the page."""

import base64
import io
import re
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

# The browser sets the text, so that names in any script have their glyphs. A fixed salt makes the file repeatable.
_SVG: Any = {"svg.fonttype": "none", "svg.hashsalt": "statreg"}
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


@dataclass(frozen=True)
class Image:
    """`source` is a data address, and `width` is in CSS pixels."""

    source: str
    description: str
    width: int


def image(draw: Callable[[], Any], description: str = "") -> Image:
    """Draw a figure in matplotlib's default style, and close it. The description defaults to its axes' own words."""
    import matplotlib.pyplot as plt

    before = set(plt.get_fignums())
    stream = io.StringIO()
    try:
        with plt.ioff(), plt.style.context("default"), plt.rc_context(_SVG), warnings.catch_warnings():
            # Missing glyphs are no concern of the reader's.
            warnings.filterwarnings("ignore", "Glyph|Matplotlib currently")
            figure = draw()
            figure.savefig(stream, format="svg", dpi=160, metadata={"Date": None, "Creator": None})
    finally:
        for number in set(plt.get_fignums()) - before:
            plt.close(number)
    axes = figure.axes[0]
    description = description or axes.get_title() or f"{axes.get_ylabel()} against {axes.get_xlabel()}"
    encoded = base64.b64encode(_NOT_XML.sub("\ufffd", stream.getvalue()).encode(errors="replace")).decode()
    return Image(f"data:image/svg+xml;base64,{encoded}", description, round(96 * figure.get_figwidth()))
