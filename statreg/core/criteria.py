"""Information criteria."""

import math


def information_criteria(log_lik: float, parameters: float, rows: float) -> dict[str, float]:
    return {"aic": 2 * parameters - 2 * log_lik, "bic": math.log(rows) * parameters - 2 * log_lik}
