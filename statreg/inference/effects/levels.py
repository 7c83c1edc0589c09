"""The effects of a factor's levels from one encoding of the rows, since a change of level only shifts cell codes."""

from dataclasses import replace

import numpy as np

from statreg.core.arrays import Array
from statreg.core.design import Design
from statreg.core.parallel import SPAN_ROWS, in_threads
from statreg.inference.effects.result import is_identity
from statreg.inference.effects.sums import Groups, Model, Predicted, Sums


def level_effects(model: Model, base: Predicted, each: Design, means: Groups) -> list[Sums]:
    """Each level less the first. `base` has every row at the first level, and `each` has one row at every level."""
    solution, link, linear = model.fit.estimates.solution, model.link, is_identity(model.link)
    moving = [block for block in each.blocks if block.codes is not None and np.ptp(block.codes)]
    columns = np.sort(np.concatenate([np.arange(0), *(block.columns for block in moving)]))
    others = np.setdiff1d(np.arange(each.width), columns)
    own, rest, samples = base.design.select(columns), base.design.select(others), each.select(columns).blocks
    # Main effects alone move every row alike, so one row stands for all.
    alike = all(block.values is None and np.ptp(block.codes) == 0 for block in own.blocks if block.codes is not None)
    rows = each.select(columns).dense() if alike else np.empty((0, 0))
    without = base.values if linear else base.values - own.times(solution[columns])

    def at_level(i: int) -> Sums:
        gradients, design = np.zeros((means.count, each.width)), own
        if not alike:
            pairs = zip(own.blocks, (np.asarray(sample.codes) for sample in samples), strict=True)
            design = replace(own, blocks=tuple(replace(b, codes=b.codes + (c[i] - c[0])) for b, c in pairs))
        if linear:
            gradients[:, columns] = rows[i] if alike else means.design_totals(design, np.ones(1))
            return Sums(gradients @ solution, gradients)
        predictor: Array = without + (rows[i] @ solution[columns] if alike else design.times(solution[columns]))
        rates = link.inverse_deriv(predictor)
        gradients[:, others] = means.design_totals(rest, rates)
        gradients[:, columns] = np.outer(means.totals(rates), rows[i]) if alike else means.design_totals(design, rates)
        return Sums(means.totals(link.inverse(predictor)), gradients)

    first, *later = in_threads(at_level, range(each.rows), None if own.rows > SPAN_ROWS else 1)
    return [sums - first for sums in later]
