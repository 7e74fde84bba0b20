"""The mistakes that real tables get, each in 10% of the rows.

Clerical mistakes are made in the table's own columns, so they reach the fit through the formula's
logarithms and squares. Clusters are an adversary's work, and are placed in the design matrix.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from steadfit import simulate

SHARE = 0.1


def _batch(values, rng):
    count = round(SHARE * len(values))
    return rng.integers(len(values) - count + 1) + np.arange(count)


def _scattered(values, rng):
    return rng.choice(len(values), round(SHARE * len(values)), replace=False)


def unit_slip(values, rng, factor):
    """One batch has one column in other units."""
    values[_batch(values, rng), rng.integers(values.shape[1])] *= factor


def missing_code(values, rng):
    """One column's gaps hold 99, 999 or the like: the first such code above all of its values."""
    column = values[:, rng.integers(values.shape[1])]
    column[_scattered(values, rng)] = 10 ** max(2, np.ceil(np.log10(column.max() + 2))) - 1


def slipped_decimal(values, rng):
    """Scattered rows each have one cell that is ten times too large or too small."""
    rows = _scattered(values, rng)
    columns = rng.integers(values.shape[1], size=len(rows))
    values[rows, columns] *= 10.0 ** rng.choice([-1, 1], len(rows))


def bad_join(values, rng):
    """Scattered rows have one another's responses."""
    rows = _scattered(values, rng)
    values[rows, 0] = values[rng.permutation(rows), 0]


def shifted_batch(values, rng):
    """One batch's responses are too high by twice the column's standard deviation."""
    values[_batch(values, rng), 0] += 2 * values[:, 0].std()


def swapped_columns(values, rng):
    """One batch has two features in each other's places."""
    rows, pair = _batch(values, rng), 1 + rng.choice(values.shape[1] - 1, 2, replace=False)
    values[np.ix_(rows, pair)] = values[np.ix_(rows, pair[::-1])]


def _clerical(mistake, regression, rng, **options):
    """Damage the measured columns: numbers with over ten values, of which the response is first."""
    numbers = regression.table.select_dtypes("number")
    measured = numbers.columns[numbers.nunique() > 10]
    values = numbers[measured].to_numpy(float, copy=True)
    mistake(values, rng, **options)
    table = regression.table.assign(**dict(zip(measured, values.T, strict=True)))
    return replace(regression, table=table).arrays()


def _cluster(regression, rng, **place):
    arrays = regression.arrays()
    return simulate.leverage_cluster(*arrays, SHARE, width=0.2, random_state=rng, **place)[:2]


# Each takes a regression and a generator, and gives X and y.
MISTAKES = {
    "none": lambda regression, rng: regression.arrays(),
    "unit slip, x2.54": partial(_clerical, unit_slip, factor=2.54),
    "unit slip, x1000": partial(_clerical, unit_slip, factor=1000),
    "missing-value code": partial(_clerical, missing_code),
    "slipped decimal": partial(_clerical, slipped_decimal),
    "bad join": partial(_clerical, bad_join),
    "shifted batch": partial(_clerical, shifted_batch),
    "swapped columns": partial(_clerical, swapped_columns),
    "close cluster": partial(_cluster, leverage=3, shift=3),
    "far cluster": partial(_cluster, leverage=10, shift=20),
}
