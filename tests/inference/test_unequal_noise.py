"""Noise that grows with a feature: flags, intervals and prediction intervals follow it."""

import numpy as np
import pandas as pd
import pytest
from houses import fit_quietly

import steadfit

SHAPES = {
    "proportional": lambda rng, n: (x := rng.lognormal(0, 1.5, n), 0.5 * x),
    "linear": lambda rng, n: (x := rng.uniform(0, 10, n), 0.2 + 0.5 * x),
    "two groups": lambda rng, n: (x := 1.0 * (rng.random(n) < 0.3), 1 + 5 * x),
}


def sample(shape, n, seed):
    rng = np.random.default_rng(seed)
    x, noise = SHAPES[shape](rng, n)
    return pd.DataFrame({"x": x, "noise": noise, "y": 1 + 2 * x + noise * rng.normal(size=n)})


@pytest.mark.parametrize("shape", SHAPES)
def test_noisy_rows_are_not_flagged_and_a_quiet_outlier_is(shape):
    table = sample(shape, 4000, 0)
    quiet = (table.noise - table.noise.quantile(0.2)).abs().idxmin()
    table.loc[quiet, "y"] = 1 + 2 * table.x[quiet] + 5 * table.noise[quiet]
    rows = steadfit.fit("y ~ x", table).rows
    assert rows.outlier[table.noise >= table.noise.quantile(0.85)].mean() < 0.04
    assert rows.outlier[quiet]
    assert rows.outlier.equals(rows.std_residual.abs() > 2.5)


@pytest.mark.parametrize("shape", SHAPES)
def test_prediction_intervals_hold_in_quiet_and_noisy_rows(shape, tmp_path):
    steadfit.fit("y ~ x", sample(shape, 4000, 0)).save(tmp_path / "model.json")
    new = sample(shape, 20_000, 1)
    interval = steadfit.load(tmp_path / "model.json").predict(new, "prediction")
    is_held = new.y.between(interval.lower, interval.upper)
    assert 0.92 < is_held[new.noise >= new.noise.quantile(0.8)].mean() < 0.98
    assert 0.92 < is_held[new.noise <= new.noise.median()].mean() < 0.985


def test_intervals_hold_the_slope_under_proportional_noise():
    fits = (fit_quietly("y ~ x", sample("proportional", 1000, seed)) for seed in range(40))
    slopes = pd.DataFrame([fit.coefficients.loc["x"] for fit in fits])
    assert ((slopes.lower < 2) & (slopes.upper > 2)).sum() >= 34
    assert slopes.std_error.mean() < 1.5 * slopes.estimate.std()
