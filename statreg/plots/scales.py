"""Ticks for axes of logs, whole numbers and dates."""

from typing import Any


def log_axis(ax: Any, which: str = "x") -> None:
    """A log scale with plain numbers. Call it after drawing: matplotlib's own labels are mathematics, which is off."""
    from matplotlib import ticker

    ax.set(**{f"{which}scale": "log"})
    axis = getattr(ax, f"{which}axis")
    low, high = sorted(axis.get_view_interval())
    if high < 4 * low:
        axis.set_major_locator(ticker.MaxNLocator(5, steps=[1, 2, 5, 10]))
    else:
        axis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)) if high < 200 * low else ticker.LogLocator(numticks=6))
    axis.set_major_formatter(ticker.StrMethodFormatter("{x:g}"))
    axis.set_minor_locator(ticker.NullLocator())


def whole_number_axis(axis: Any) -> None:
    axis.get_major_locator().set_params(integer=True, min_n_ticks=1, steps=[1, 2, 5, 10])


def date_axis(axis: Any) -> None:
    """Label `ax.xaxis` or `ax.yaxis`, drawn in dates or in days since 1970, with dates."""
    import matplotlib.dates

    dates: Any = matplotlib.dates
    locator = dates.AutoDateLocator(minticks=3, maxticks=7)
    axis.set_major_locator(locator)
    axis.set_major_formatter(dates.ConciseDateFormatter(locator))
