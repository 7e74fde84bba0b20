import dask.dataframe as dd
import formulaic
import houses
import numpy as np
import pandas as pd
import pytest

import steadfit

NEW = pd.DataFrame({"x": [-9.0, 0.3, 9.0]})


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    x = rng.normal(size=150).round(1)  # Ties move the knots of ns, and not those of cr.
    return pd.DataFrame({"x": x, "y": np.sin(2 * x) + 0.1 * rng.normal(size=150)})


def truncated_powers(x, knots):
    """1, x and ``d_k - d_(K-1)``, where ``d_k = ((x - t_k)+^3 - (x - t_K)+^3) / (t_K - t_k)``."""
    cubes = np.maximum(np.subtract.outer(np.asarray(x), knots), 0) ** 3
    d = (cubes[:, :-1] - cubes[:, -1:]) / (knots[-1] - knots[:-1])
    return np.column_stack([np.ones(len(x)), x, d[:, :-1] - d[:, -1:]])


@pytest.mark.parametrize(
    ("term", "n_knots", "parts"),
    [
        ("ns(x, df=5)", 6, None),
        ("ns(x, 3)", 4, 2),
        ("ns(x, df=1)", 2, None),
        ("ns(x, df=4, intercept=True)", 4, None),
        ("0 + ns(x, df=4, intercept=True)", 4, None),
    ],
)
def test_ns_spans_the_natural_splines_on_the_quantiles(table, tmp_path, term, n_knots, parts):
    data = table if parts is None else dd.from_pandas(table, npartitions=parts)
    houses.fit_quietly(f"y ~ {term}", data, contamination=0).save(tmp_path / "model.json")
    model = steadfit.load(tmp_path / "model.json")
    knots = np.quantile(table["x"], np.linspace(0, 1, n_knots))
    coef = np.linalg.lstsq(truncated_powers(table["x"], knots), table["y"])[0]
    assert len(model.coefficients) == n_knots
    np.testing.assert_allclose(model.predict(NEW), truncated_powers(NEW["x"], knots) @ coef)


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ cr(x, df=4, constraints='center')",
        "y ~ 0 + cr(x, knots=[-1, 0.5], constraints='center')",
        "y ~ cr(x, df=2, constraints=[[1, 0, 0, 0], [0, 1, -1, 0]])",
    ],
)
def test_a_constrained_spline_has_the_columns_of_formulaic(table, tmp_path, formula):
    y, X = formulaic.model_matrix(formula, table)
    coef = np.linalg.lstsq(X.to_numpy(float), y["y"])[0]
    houses.fit_quietly(formula, table, contamination=0).save(tmp_path / "model.json")
    model = steadfit.load(tmp_path / "model.json")
    pd.testing.assert_series_equal(
        model.coefficients["estimate"], pd.Series(coef, X.columns, name="estimate"), rtol=1e-8
    )
    np.testing.assert_allclose(model.predict(NEW), X.model_spec.get_model_matrix(NEW) @ coef)


@pytest.mark.parametrize("option", ["cyclic=True", "extrapolation='clip'"])
def test_the_other_options_of_cr_are_those_of_formulaic(table, option):
    y, X = formulaic.model_matrix(formula := f"y ~ 0 + cr(x, df=4, {option})", table)
    expected = X.model_spec.get_model_matrix(NEW) @ np.linalg.lstsq(X.to_numpy(float), y["y"])[0]
    model = houses.fit_quietly(formula, table, contamination=0)
    np.testing.assert_allclose(model.predict(NEW), expected)


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("ns(x, knots=[0, 0])", "two knots are at 0"),
        ("cr(x, df=3, constraints='centre')", "must be 'center' or a matrix"),
        ("cr(x, df=3, constraints=[1, 1])", "needs 4 columns"),
    ],
)
def test_a_mistake_is_explained(table, term, message):
    with pytest.raises(ValueError, match=message):
        steadfit.fit(f"y ~ {term}", table)
