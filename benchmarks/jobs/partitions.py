"""Fits on a Dask frame of four partitions in memory. A peer must first gather them. See also dask_scale.py."""

from functools import partial

import dask.dataframe as dd

import statreg as sr
from benchmarks.harness import at_each_size
from benchmarks.simulate import regression_table, right_side

TERMS = right_side(10, (12,))


def frame(rows):
    return dd.from_pandas(regression_table(rows, 10, (12,), text=True), npartitions=4)


def ours(model, response, data):
    return model(f"{response} ~ {TERMS}", data).coef["x0"]


def glum(family, response, data):
    from glum import GeneralizedLinearRegressor

    rows = data.compute().astype({"f0": "category"})
    model = GeneralizedLinearRegressor(family=family, alpha=0, drop_first=True)
    columns = rows[TERMS.split(" + ")]
    model.fit(columns, rows[response]).std_errors(columns, rows[response], robust=False)
    return model.coef_[0]


def jobs(name, model, family, response):
    peers = {"glum": partial(glum, family, response)}
    return at_each_size(f"{name} on a Dask frame", frame, partial(ours, model, response), peers, answer_rtol=1e-3)


JOBS = [*jobs("OLS", sr.lm, "normal", "y"), *jobs("Logit", partial(sr.glm, family="binomial"), "binomial", "event")]
