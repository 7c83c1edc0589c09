"""Names on ticks, in legends and beside points, cut or wrapped to the room that they have."""

import math
from collections.abc import Sequence
from typing import Any

from statreg.core.arrays import Array

# The room for a letter of ordinary text, and for a line of it, as shares of the font's size.
_LETTER, _LINE = 0.56, 1.15
_SMALL = 8.33


def shortened(label: str, most: int = 40) -> str:
    """Cut in the middle, since names that share a stem differ at their ends."""
    return label if len(label) <= most else f"{label[: most // 2 - 1]}…{label[-(most // 2) :]}"


def _room(ax: Any) -> tuple[float, float]:
    """The width and height of the axes in points."""
    width, height = ax.bbox.size * 72 / ax.figure.dpi
    return width, height


def fit_labels(ax: Any) -> None:
    """Break a title that is longer than its side of the axes in two, and thin numbers that would touch."""
    from matplotlib.ticker import AutoLocator

    width, height = _room(ax)
    for text, room in ((ax.title, width), (ax.xaxis.label, width), (ax.yaxis.label, height)):
        words, letters = text.get_text(), max(int((room + 15) / (_LETTER * text.get_fontsize())), 8)
        if len(words) > letters:
            cut = max(words.rfind(mark, letters // 2, letters) for mark in " _,(") + 1 or letters
            text.set_text(f"{words[:cut].rstrip()}\n{shortened(words[cut:], letters)}")
    if isinstance(locator := ax.xaxis.get_major_locator(), AutoLocator):
        numbers = ax.xaxis.get_major_formatter().format_ticks(locator())
        if (room := width / _flat(numbers, 11)) < len(numbers) + 1:
            locator.set_params(nbins=max(int(room), 2))


def _flat(labels: Sequence[str], size: float) -> float:
    """The points that each of these needs, side by side."""
    return (max(map(len, labels), default=0) + 1) * _LETTER * size


def label_ticks(axis: Any, labels: Sequence[object], *, longest: int = 40) -> None:
    """Name positions 0, 1, ... of `ax.xaxis` or `ax.yaxis`, or as many of them as there is room for."""
    names, across = [shortened(str(label), longest) for label in labels], axis.axis_name == "x"
    room = _room(axis.axes)[not across] / max(len(names), 1)
    style: dict[str, Any] = {"parse_math": False}
    if (need := _flat(names, 10) if across else _LINE * 10) > room:
        style["fontsize"], need = _SMALL, need * _SMALL / 10
        if need > max(room, 2.5 * _SMALL):
            style |= {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
            need = math.sqrt(2) * _LINE * _SMALL
    step = math.ceil(need / room)
    axis.set_ticks(range(0, len(names), step), names[::step], **style)


def legend(
    ax: Any, handles: Sequence[Any], labels: Sequence[str], title: str | None = None, *, beside: bool = False
) -> None:
    """Labels appear as typed; `ax.legend()` alone would leave out those that start with an underscore.

    `beside` is for a panel in which no corner is sure to be free.
    """
    place = {"loc": "upper left", "bbox_to_anchor": (1, 1)} if beside else {}
    title = title and shortened(title, 28)
    box = ax.legend(handles, ["x"] * len(labels), title=title, fontsize="small", title_fontsize="small", **place)
    box.set_in_layout(beside)
    for text, label in zip(box.get_texts(), labels, strict=True):
        text.set_text(shortened(str(label), 28))


def name_points(ax: Any, x: Array, y: Array, names: Sequence[object]) -> None:
    """Write each name beside its point, towards the middle of the axes."""
    (left, right), (bottom, top) = ax.get_xlim(), ax.get_ylim()
    placed: list[tuple[float, float]] = []
    for at_x, at_y, name in sorted(zip(x, y, names, strict=True), key=lambda point: -point[1]):
        text = shortened(str(name), 24)
        across, up = (at_x - left) / (right - left), (at_y - bottom) / (top - bottom)
        moved = up
        for other_across, other_up in placed:
            if abs(across - other_across) < 0.1 + 0.03 * len(text) and abs(moved - other_up) < 0.05:
                moved = other_up + (-0.0501 if up > 0.2 else 0.0501)
        placed.append((across, moved))
        side = -1 if across > 0.5 else 1
        ax.annotate(
            text,
            (at_x, at_y),
            xytext=(5 * side, _room(ax)[1] * (moved - up)),
            textcoords="offset points",
            ha="right" if side < 0 else "left",
            va="center",
            fontsize="x-small",
            color="0.2",
            bbox={"facecolor": "white", "edgecolor": "none", "alpha": 0.6, "pad": 0.5},
            in_layout=False,
        )
