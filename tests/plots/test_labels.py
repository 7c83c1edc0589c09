"""No label is cut off or written over another, however long the names."""

import itertools

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import statreg as sr

X, Z, G, H, Y = (f"household_{word}_in_the_year_before_the_survey_adjusted" for word in "abcdy")


def long_table(rows=120):
    rng = np.random.default_rng(0)
    x, z, noise = rng.normal(size=(3, rows))
    levels = np.array([f"Northern Territories and the outlying islands, district {i}" for i in range(30)])
    columns = {X: 2e5 * x, Z: z / 1000, G: levels[np.arange(rows) % 3], H: levels[np.arange(rows) // 3 % 30]}
    return pd.DataFrame(columns | {Y: x + z + noise}, [f"a respondent with a long name, {i}" for i in range(rows)])


TABLE = long_table()
GAPPY = TABLE.mask(np.random.default_rng(0).random(TABLE.shape) < 0.1)
FIT = sr.lm(f"{Y} ~ {X} + {Z} + {G} + {H}", TABLE)
PLOTS = {
    "coefficients": lambda: FIT.plot("coefficients", per_sd=True),
    "added_variable": lambda: FIT.plot("added_variable", terms=[X, Z]),
    "partial_residual": lambda: FIT.plot("partial_residual"),
    "response": lambda: FIT.plot("response"),
    "boxes": lambda: FIT.plot("response", by=H),
    "pairs": lambda: sr.plot_pairs(TABLE),
    "correlations": lambda: sr.plot_correlations(TABLE),
    "surface": lambda: sr.gam(f"{Y} ~ te({X}, {Z})", TABLE).plot(),
    "curves": lambda: sr.curve(FIT, [X, G]).plot(),
    "means": lambda: sr.emmeans(FIT, G, by=Z, at={Z: [0, 0.001]}).plot(),
    "path": lambda: sr.ridge(f"{Y} ~ {X} + {Z} + {G}", TABLE).plot(),
    "gaps": lambda: sr.missingness(GAPPY).plot("correlation"),
}


def tick_labels(axis):
    low, high = sorted(axis.get_view_interval())
    labels = zip(axis.get_ticklocs(), axis.get_ticklabels(), strict=False)
    return [label for at, label in labels if low <= at <= high and label.get_text()]


def faults(figure):
    figure.draw_without_rendering()
    texts, found = [], []
    for ax in (ax for ax in figure.axes if ax.axison):
        texts += [ax.title, ax.xaxis.label, ax.yaxis.label, *tick_labels(ax.xaxis), *tick_labels(ax.yaxis)]
        texts += [ax.get_legend()] if ax.get_legend() else []
    boxes = {text: text.get_window_extent() for text in texts if not hasattr(text, "get_text") or text.get_text()}
    page = figure.bbox.padded(1)
    found += [f"{text} is cut off" for text, box in boxes.items() if page.count_contains(box.corners()) < 4]
    for one, other in itertools.combinations(boxes, 2):
        if all(hasattr(text, "get_rotation") and text.get_rotation() == 45 for text in (one, other)):
            touching = one.get_position()[0] != other.get_position()[0] and abs(boxes[one].x1 - boxes[other].x1) < 11
            touching &= boxes[one].overlaps(boxes[other])
        else:
            touching = boxes[one].padded(-1).overlaps(boxes[other].padded(-1))
        found += [f"{one} touches {other}"] * bool(touching)
    return found


@pytest.mark.parametrize("name", PLOTS)
def test_long_names_fit(name):
    figure = PLOTS[name]()
    plt.close(figure)
    assert faults(figure) == []


def test_limits_set_afterwards_keep_their_ticks():
    figure = FIT.plot("residuals")
    plt.close(figure)
    figure.axes[0].set_ylim(0, 100)
    assert figure.axes[0].get_yticks()[[0, -1]].tolist() == [0, 100]


def test_a_plot_that_fails_leaves_no_figure_open():
    before = plt.get_fignums()
    with pytest.raises(sr.UnsupportedError, match="no leverages"):
        sr.rq(f"{Y} ~ {X}", TABLE).plot("leverage")
    assert plt.get_fignums() == before
