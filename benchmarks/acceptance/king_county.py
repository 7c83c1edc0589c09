"""Selection among house features, and errors clustered by postal code."""

import statreg as sr
from benchmarks.acceptance.figures import above, at_most, equal, noted, within

TERMS = """bedrooms + bathrooms + sqft_living + sqft_lot + floors + impute(waterfront, 0) + impute(view, 0) + condition
    + grade + sqft_above + yr_built + I(impute(yr_renovated, 0) > 0) + lat + long + sqft_living15 + sqft_lot15 + date"""
SQUARE_FEET_IN = {"square feet": 1, "square miles": 5280**2, "square millimetres": 304.8**-2}


def run(folder):
    houses = sr.read(folder / "kc_house_data.csv")
    formula = f"log(price) ~ {TERMS}"
    selections = {
        unit: sr.rfe(sr.lm(formula, houses.assign(sqft_living=houses["sqft_living"] / size)), groups="id")
        for unit, size in SQUARE_FEET_IN.items()
    }
    kept = sum("sqft_living" in selection.terms for selection in selections.values())
    yield equal("Units in which RFE keeps living area", kept, len(selections))
    yield equal("Distinct sets of terms chosen", len({tuple(each.terms) for each in selections.values()}), 1)

    selection = selections["square feet"]
    yield at_most("Terms chosen", len(selection.terms), 23)
    yield above("R² of log price, search repeated in each fold", sr.cv(selection, groups="id").r_squared, 0.75)

    plain = sr.lm(selection.formula, houses)
    yield noted("R² of log price on the fitted rows", plain.glance()["r_squared"])
    errors = [
        fit.tidy().set_index("term").at["lat", "std_error"] for fit in (plain, plain.with_vcov(cluster="zipcode"))
    ]
    yield within("Error of `lat`, clustered over classical", errors[1] / errors[0], 7, 13)
