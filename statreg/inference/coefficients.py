"""A fit's coefficients in words."""

from typing import Any

import numpy as np

from statreg.core.errors import OptionError, did_you_mean, listing
from statreg.inference.effects.result import ratio_for
from statreg.inference.sentences import estimate_sentence


def coefficient_sentence(fit: Any, term: str, level: float = 0.95, exponentiate: bool = False) -> str:
    """`term` names a coefficient, or a term that has only one."""
    tidy, estimates = fit.tidy(level, exponentiate), fit.estimates
    names = [estimates.names[j] for j in estimates.terms.get(str(term), ())]
    name = names[0] if len(names) == 1 else str(term)
    known = tidy["term"].tolist()
    if name not in known:
        hint = f" That term has {listing(names)}; sr.anova tests them together." if names else did_you_mean(name, known)
        raise OptionError(f"The model has no coefficient '{term}'.{hint or f' It has {listing(known, 12)}.'}")
    df = np.broadcast_to(estimates.df, len(estimates.names))[estimates.names.index(name)]
    row = {"df": df, **tidy.iloc[known.index(name)].to_dict()}
    measure = exponentiated_name(fit) if exponentiate else "b"
    return estimate_sentence("exp(b)" if exponentiate and name == "Intercept" else measure, row, level)


def exponentiated_name(fit: Any) -> str:
    """What exp(coefficient) is in this model."""
    ratio = ratio_for(fit.link) if hasattr(fit, "link") else None
    if ratio is None or ratio.name != "ratio":
        return "exp(b)" if ratio is None else ratio.name
    return {"count": "rate ratio", "binary": "risk ratio"}.get(fit.outcome, "ratio of means")
