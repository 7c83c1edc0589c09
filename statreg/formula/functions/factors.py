"""Making factors, and choosing their levels and contrasts."""

from dataclasses import replace
from functools import partial

import numpy as np

from statreg.core.errors import FormulaError, did_you_mean, listing
from statreg.core.options import whole_number
from statreg.formula.operators import crossed
from statreg.formula.registry import function
from statreg.formula.scope import CallSite
from statreg.formula.syntax import Call, Literal, Node
from statreg.formula.values import Contrast, Factor, Value, constants, label

MISSING_LEVEL = "<NA>"
_CONTRAST_KINDS = ("treatment", "sum", "helmert", "poly", "sas", "diff")


@function("factor", "as.factor", quoted=["x"])
def factor(site: CallSite, x: Node, levels: Value = None, labels: Value = None, ordered: bool = False) -> Factor:
    source = site.scope.factor(x)
    result = Factor(source.codes, source.levels, "ordered" if ordered or source.kind == "ordered" else "factor")
    if levels is not None:
        wanted = [label(level) for level in constants(levels)]
        if len(set(wanted)) < len(wanted):
            raise FormulaError("a level is listed twice.")
        result = result.recoded(wanted)
    elif site.node.function == "factor":
        result = result.without_unused()
    if labels is not None:
        known = site.learn(lambda: result.levels, levels=result)
        names = [label(name) for name in constants(labels)]
        if len(names) != len(known):
            raise FormulaError(f"there are {len(names)} labels for the {len(known)} levels {listing(known)}.")
        renamed = dict(zip(known, names, strict=True))
        labelled = [renamed.get(level, level) for level in result.levels]
        result = result.recoded(list(dict.fromkeys([*names, *labelled])), labelled)
    elif result.kind == "ordered":
        # New rows may hold only some levels; comparisons need the whole order.
        result = result.recoded(
            list(dict.fromkeys([*site.learn(lambda: result.levels, levels=result), *result.levels]))
        )
    return result


@function("ordered", "as.ordered", quoted=["x"])
def ordered(site: CallSite, x: Node, levels: Value = None, labels: Value = None) -> Factor:
    return factor(site, x, levels, labels, ordered=True)


@function("droplevels", quoted=["x"])
def droplevels(site: CallSite, x: Node) -> Factor:
    return site.scope.factor(x).without_unused()


@function("addNA", quoted=["x"])
def add_missing_level(site: CallSite, x: Node) -> Factor:
    """Missing values become a last level of their own."""
    source = site.scope.factor(x)
    if MISSING_LEVEL in source.levels:
        raise FormulaError(f"there is already a level '{MISSING_LEVEL}'.")
    codes = np.where(source.codes < 0, np.int32(len(source.levels)), source.codes)
    return Factor(codes, (*source.levels, MISSING_LEVEL))


@function("relevel", quoted=["x"])
def relevel(site: CallSite, x: Node, ref: Value) -> Factor:
    source = site.scope.factor(x)
    first = site.learn(lambda: reference_level(source.levels, ref), levels=source)
    levels = [first, *(level for level in source.levels if level != first)]
    return replace(source.recoded(levels), kind="factor")


def reference_level(levels: tuple[str, ...], reference: Value) -> str:
    """A level by its label or, as in R, a number by its position. A number that could be either is refused."""
    name = label(constants(reference)[0])
    if not isinstance(reference, str | bool) and name.isdecimal() and 1 <= int(name) <= len(levels):
        at_position = levels[int(name) - 1]
        if name in levels and at_position != name:
            raise FormulaError(
                f'{name} could mean the level "{name}" or, by position, "{at_position}". Quote the level.'
            )
        return at_position
    if name not in levels:
        raise FormulaError(f"'{name}' is not among the levels {listing(levels)}.{did_you_mean(name, levels)}")
    return name


@function("interaction")
def interaction(site: CallSite, *columns: Value, sep: str = ".", drop: bool = True) -> Factor:
    """The first factor varies fastest, as in R. Combinations that never occur are always dropped."""
    nodes = [node for key, node in zip(site.node.keywords, site.node.children, strict=True) if key is None]
    backwards = crossed([site.scope.factor(node) for node in reversed(nodes)], "\0")
    names = [sep.join(reversed(level.split("\0"))) for level in backwards.levels]
    if len(set(names)) < len(names):
        raise FormulaError(f"two combinations of levels get the same name when joined by '{sep}'. Choose another sep.")
    return Factor(backwards.codes, tuple(names))


@function("C", quoted=["x", "contrast"])
def with_contrast(
    site: CallSite,
    x: Node,
    contrast: Node | None = None,
    how_many: Value = None,
    base: Value = None,
    levels: Value = None,
) -> Factor:
    result = factor(site, x, levels)
    kind = "treatment" if contrast is None else _contrast_kind(contrast)
    reference: str | None = None
    if isinstance(contrast, Call):
        for position, (keyword, node) in enumerate(zip(contrast.keywords, contrast.children, strict=True)):
            value = site.scope.evaluate(node)
            if contrast.function.startswith("contr.") and (keyword == "n" or (keyword is None and position == 0)):
                continue
            if kind != "treatment" or keyword not in (None, "base", "reference"):
                raise FormulaError(f"{contrast.function}() does not take the argument {node.text} here.")
            if contrast.function.startswith("contr."):
                base = value
            else:
                reference = site.learn(partial(_patsy_reference, result.levels, value), "reference", levels=result)
    chosen = reference if base is None else base if isinstance(base, str) else whole_number("base", base)
    columns = None if how_many is None else whole_number("how.many", how_many)
    return replace(result, kind="factor", contrast=Contrast(kind, chosen, columns))


def _contrast_kind(node: Node) -> str:
    spelt = node.function if isinstance(node, Call) else str(node.value) if isinstance(node, Literal) else node.label
    kind = spelt.lower().removeprefix("contr.").replace("sdif", "diff")
    if kind not in _CONTRAST_KINDS:
        raise FormulaError(f"'{spelt}' is no contrast. Use contr.treatment, contr.sum, contr.helmert or contr.poly.")
    return kind


def _patsy_reference(levels: tuple[str, ...], value: Value) -> str:
    """patsy looks for a level first, and then counts from zero."""
    if label(value) not in levels and isinstance(value, int) and -len(levels) <= value < len(levels):
        return levels[value]
    return reference_level(levels, label(value))
