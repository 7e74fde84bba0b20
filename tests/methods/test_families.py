"""Generalised linear models through `fit`, against statsmodels."""

import firms
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from houses import fit_quietly
from partitioning import cut

import steadfit

TABLE = firms.panel().assign(
    misses=lambda t: 12 - t["hits"], yes=lambda t: 1 * (t["sold"] == "yes")
)
RATE = "z + offset(log(exposure))"
MODELS = {
    "poisson": (f"claims ~ {RATE}", "poisson", "claims", sm.families.Poisson()),
    "gamma": (f"cost ~ {RATE}", "gamma", "cost", sm.families.Gamma(sm.families.links.Log())),
    "classes": ("sold ~ z", "binomial", "yes", sm.families.Binomial()),
    "trials": ("cbind(hits, misses) ~ z", "binomial", "hits + misses", sm.families.Binomial()),
}


@pytest.mark.parametrize("name", MODELS)
def test_no_contamination_is_maximum_likelihood(name, tmp_path):
    formula, family, response, theirs = MODELS[name]
    offset = np.log(TABLE["exposure"]) if "offset" in formula else None
    expected = smf.glm(f"{response} ~ z", TABLE, family=theirs, offset=offset).fit(tol=1e-13)
    plain = fit_quietly(formula, TABLE, family=family, contamination=0)
    np.testing.assert_allclose(plain.coefficients["estimate"], expected.params, rtol=1e-7)
    np.testing.assert_allclose(plain.rows["fitted"], expected.fittedvalues, rtol=1e-7)

    result = fit_quietly(formula, TABLE, family=family, cluster="firm")
    table = result.coefficients
    np.testing.assert_allclose(table["maximum_likelihood"], expected.params, rtol=1e-5)
    np.testing.assert_allclose(table.filter(regex="ratio$").squeeze(), np.exp(table["estimate"]))
    parted = fit_quietly(formula, cut(TABLE, 0.3), family=family, cluster="firm")
    pd.testing.assert_frame_equal(parted.coefficients, table, rtol=1e-3)

    result.save(tmp_path / "model.json")
    loaded, columns = steadfit.load(tmp_path / "model.json"), ["std_residual", "outlier", "suspect"]
    pd.testing.assert_frame_equal(loaded.check(TABLE)[columns], result.rows[columns])
    ends = loaded.predict({"z": [0.0], "exposure": [1.0]}, "confidence").loc[0, ["lower", "upper"]]
    np.testing.assert_allclose(
        theirs.link(ends), table.loc["Intercept", ["lower", "upper"]].astype(float), atol=0.005
    )


def test_shares_have_their_trials_for_weights():
    table = TABLE.assign(share=TABLE["hits"] / 12, n=12)
    with pytest.warns(steadfit.SteadfitWarning, match="numbers of trials"):
        shares = steadfit.fit("share ~ z", table, family="binomial", weights="n")
    counts = steadfit.fit("cbind(hits, misses) ~ z", table, family="binomial")
    pd.testing.assert_frame_equal(shares.coefficients, counts.coefficients)


def test_survey_weights_have_no_unit():
    small, large = (
        fit_quietly(
            f"claims ~ {RATE}",
            TABLE.assign(w=TABLE["w"] * unit),
            family="poisson",
            weights="w",
            weight_type="survey",
        )
        for unit in (1, 1000)
    )
    pd.testing.assert_frame_equal(small.coefficients, large.coefficients, rtol=1e-5)


def test_a_wild_count_is_flagged_and_moves_only_maximum_likelihood():
    table = TABLE.assign(claims=TABLE["claims"].mask(TABLE.index == 7, 99999))
    result = fit_quietly(f"claims ~ {RATE}", table, family="negative_binomial")
    assert result.coefficients["estimate"].tolist() == pytest.approx([0.2, 0.4], abs=0.07)
    assert result.coefficients["moved"].any()
    assert result.rows.loc[7, ["kind", "suspect"]].tolist() == ["response outlier", "claims"]


@pytest.mark.parametrize("parted", [False, True])
def test_a_response_outside_the_range_names_its_first_row(parted):
    table = TABLE.sort_index().assign(
        claims=lambda t: t["claims"].mask(t.index.isin([150, 200]), -1)
    )
    with pytest.raises(ValueError, match="'claims' is negative in row 150: -1"):
        steadfit.fit("claims ~ z", cut(table, 0.5) if parted else table, family="poisson")


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("sold ~ z", {}, "family='binomial'"),
        ("cbind(hits, misses) ~ z", {}, "family='binomial'"),
        ("cbind(hits) ~ z", {"family": "binomial"}, "successes, failures"),
        ("hits ~ z", {"family": "binomial"}, "too large in row .* cbind"),
        ("sector ~ z", {"family": "binomial"}, "has 3: 'a', 'b', 'c'"),
        ("sold ~ z", {"family": "poisson"}, "holds text"),
        ("claims ~ z", {"family": "tweedie"}, "gaussian, binomial"),
        ("claims ~ z", {"family": "poisson", "cells": True}, "no option 'cells'"),
        ("claims ~ z", {"family": "poisson", "weights": "w", "weight_type": "precision"}, "offset"),
    ],
)
def test_a_mistake_is_explained(formula, options, message):
    with pytest.raises(ValueError, match=message):
        steadfit.fit(formula, TABLE, **options)


def test_a_linear_fit_names_the_family_to_try():
    assert "family='binomial'" in fit_quietly("yes ~ z", TABLE).warnings[-1]
    assert "family='binomial'" in fit_quietly("yes ~ z | firm", TABLE).warnings[-1]
    rare = TABLE.assign(n=np.random.default_rng(0).poisson(np.exp(TABLE["z"])))
    assert fit_quietly("n ~ z", rare).details["family_to_try"] in ("poisson", "negative_binomial")
    assert "family_to_try" not in fit_quietly("y ~ x + z", TABLE).details
    assert "family_to_try" not in fit_quietly("yes ~ z", TABLE, family="gaussian").details


def test_a_baseline_that_did_not_converge_is_reported():
    rng = np.random.default_rng(0)
    x = rng.normal(size=300)
    y = rng.poisson(np.exp(1 + x / 2))
    x[:3], y[:3] = 1e6, 1e15
    result = fit_quietly("y ~ x", {"x": x, "y": y}, family="poisson")
    assert result.coefficients["estimate"].tolist() == pytest.approx([1, 0.5], abs=0.1)
    assert any("Maximum likelihood did not converge" in text for text in result.warnings)
