"""Default, recovery and return of 36-month loans. The first three quarters of the file train; the rest test."""

import numpy as np
import pandas as pd

import statreg as sr
from benchmarks.acceptance.figures import at_least, noted, within

YEARS = 3
SHORT = "default ~ int_rate + log(annual_income) + I(installment / annual_income) + lump(purpose, min = 200)"
FULL = (
    f"{SHORT} + grade + log(loan_amount) + dti + log(total_acc) + lump(home_ownership, min = 200) + verification_status"
)


def annual_return(multiple):
    """The yearly rate at which the sum lent grows to the sum repaid. The file has no dates, so none is reinvested."""
    return multiple ** (1 / YEARS) - 1


def run(folder):
    loans = sr.read(folder / "lending_club_2007_2011.csv.gz")
    loans = loans[loans["term"] == "36 months"].assign(
        order=lambda d: np.arange(len(d)),
        default=lambda d: d["loan_status"] == "Charged Off",
        due=lambda d: 12 * YEARS * d["installment"],
        repaid_share=lambda d: d["total_payment"] / d["due"],
    )
    train, test = sr.split(loans, 0.25, time="order")
    fits = {
        "short logit": sr.glm(SHORT, train, family="binomial"),
        "full logit": sr.glm(FULL, train, family="binomial"),
        "boosting": sr.learner(FULL, train, "boosting"),
    }
    chosen = sr.compare(fits, folds=4, time="order", metric="auc").best
    risk = fits.pop(chosen)
    scores = sr.evaluate(risk, test)
    yield at_least(f"Test AUC, {chosen}: the best on forward folds of the training rows", scores.auc, 0.675)
    yield noted("Its standard error", scores.tidy().set_index("metric").loc["auc", "std_error"])
    for name, fit in fits.items():
        yield noted(f"Test AUC, {name}", sr.evaluate(fit, test).auc)
    rate_alone = sr.glm("default ~ int_rate", train, family="binomial")
    yield noted("Test AUC, the interest rate alone", sr.evaluate(rate_alone, test).auc)
    yield from calibration(risk, test, scores)
    best = sr.cv(risk).thresholds().nlargest(1, "f1")["threshold"].item()
    yield noted("Threshold with the best F1 in the training folds", best)
    yield noted("Test F1 at that threshold", scores.thresholds(at=best)["f1"].item())
    yield from returns(risk, train, test)


def calibration(risk, test, scores):
    """Calibrated means that the 95% limits of the level and of the slope each hold their ideal value."""
    rows = test.assign(chance=risk.predict(test))
    yield noted("Default rate, predicted", rows["chance"].mean())
    yield noted("Default rate, observed", test["default"].mean())
    for name, term, ideal in (("level", "offset(qlogis(chance))", 0), ("slope", "qlogis(chance)", 1)):
        row = sr.glm(f"default ~ {term}", rows, family="binomial").tidy().iloc[-1]
        margin = round(1.96 * row["std_error"], 3)
        yield within(f"Calibration {name}, log odds", row["estimate"], ideal - margin, ideal + margin)
    bands = scores.calibration(10)
    inside = bands["predicted"].between(bands["conf_low"], bands["conf_high"])
    yield noted("Deciles whose limits hold the prediction", inside.sum())


def returns(risk, train, test):
    # Defaults repay a part of what is due. So do sound loans, which save interest by paying early.
    recovery = sr.lm("repaid_share ~ int_rate + log(loan_amount)", train, subset="default")
    sound = recovery.update(subset="!default")
    chance, lost = risk.predict(test), test[test["default"]]
    yield noted("Share of instalments repaid on default, predicted", recovery.predict(lost).mean())
    yield noted("Share of instalments repaid on default, observed", lost["repaid_share"].mean())
    share = chance * recovery.predict(test) + (1 - chance) * sound.predict(test)
    repaid = pd.DataFrame({"predicted": share * test["due"], "realised": test["total_payment"]})
    multiples = repaid.div(test["loan_amount"], axis=0)
    top = multiples["predicted"].groupby(test["grade"]).rank(pct=True) > 0.75
    for name, rows in (("all loans", multiples), ("each grade's top quarter", multiples[top])):
        for kind, value in annual_return(rows.mean()).items():
            yield noted(f"Annual return in %, {name}, {kind}", 100 * value)
    gain = sr.lm("realised ~ top | grade", multiples.assign(top=top, grade=test["grade"]), vcov="HC3").tidy().iloc[0]
    yield noted("Top quarter's gain over the rest of its grade, cents a dollar", 100 * gain["estimate"])
    yield noted("Its standard error", 100 * gain["std_error"])
