"""A seeded table with a known truth, and a quiet way to fit it, for the tests of tables."""

import warnings

import numpy as np
import pandas as pd

import steadfit

PREMIUM = {"east": 0.0, "north": 40.0, "Öst": -25.0}
FORMULA = "price ~ area + age + district"
NOISE = 10.0
# Each spoilt row, and the column that is wrong in it.
SPOILT = {"h4": "area", "h30": "area", "h11": "price", "h50": "price", "h23": "age"}


def mean_price(table):
    return 50 + 2 * table["area"] - table["age"] + table["district"].map(PREMIUM)


def clean(n=120, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "area": rng.uniform(40, 200, n).round(1),
            "age": rng.integers(1, 80, n).astype(float),
            "district": np.resize(list(PREMIUM), n),
        },
        index=[f"h{row}" for row in range(n)],
    )
    return table.assign(price=(mean_price(table) + NOISE * rng.normal(size=n)).round(2))


def spoilt(n=120, seed=0):
    table = clean(n, seed)
    for row, column in SPOILT.items():
        table.loc[row, column] = 1990 if column == "age" else 10 * table.loc[row, column]
    return table


def fit_quietly(formula, table, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", steadfit.SteadfitWarning)
        return steadfit.fit(formula, table, **options)
