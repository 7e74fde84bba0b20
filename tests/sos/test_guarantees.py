"""The inequalities of docs/sum-of-squares-proofs.md, with their constants, on simulations."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose
from samples import plane, rms
from sklearn.linear_model import LinearRegression
from trimmed_optimum import fit_sos, standardized, with_ones

from steadfit import SoSRegressor, SteadfitWarning, hypercontractivity, simulate

ATTACKS = {
    "far": partial(simulate.leverage_cluster, leverage=10, shift=50),
    "close": partial(simulate.leverage_cluster, leverage=3, shift=3),
    "near tie": partial(simulate.leverage_cluster, leverage=10, shift=8),
    "adaptive": simulate.adaptive_adversary,
    "responses": partial(simulate.response_outliers, shift=4),
}


@pytest.mark.parametrize("attack", ATTACKS)
@pytest.mark.parametrize(("order", "n", "d", "eta"), [(4, 100, 2, 0.08), (6, 60, 1, 0.05)])
def test_the_clean_error_of_squared_loss(attack, order, n, d, eta):
    X, y, _ = plane(n, d, seed=order)
    model = fit_sos(*ATTACKS[attack](X, y, eta)[:2], contamination=eta, order=order)
    K = hypercontractivity(X, y, order=order).upper
    denominator = 1 - (2 * eta) ** (1 - 2 / order) * K ** (2 / order)
    assert denominator > 0.1
    assert rms(y - model.predict(X)) ** 2 <= model.lower_bound_ / denominator
    assert model.lower_bound_ <= np.linalg.lstsq(with_ones(X), y)[1][0] / n


@pytest.mark.parametrize("attack", ATTACKS)
def test_the_clean_error_of_absolute_loss(attack):
    eta, (X, y, mean) = 0.05, plane(60, 1, seed=1)
    bad_X, bad_y, _ = ATTACKS[attack](X, y, eta)
    # The norm bound is in the corrupted sample's standard units, and is set at the truth's norm.
    Z, response, unit = standardized(bad_X, bad_y)
    centre = np.median(bad_y)
    truth = np.linalg.lstsq(with_ones(Z), (1.5 + 2 * bad_X[:, 0] - centre) / unit)[0]
    Q = np.linalg.norm(truth)
    model = fit_sos(bad_X, bad_y, contamination=eta, loss="absolute", norm_bound=Q)

    clean_Z = with_ones((X - np.median(bad_X)) / np.median(np.abs(bad_X - np.median(bad_X))))
    reach = unit * Q * np.linalg.norm(clean_Z, 2) / np.sqrt(len(y))
    allowance = np.sqrt(2 * eta) * (rms(y - centre) + reach)
    assert np.abs(y - model.predict(X)).mean() <= model.lower_bound_ + allowance
    assert model.lower_bound_ <= np.abs(y - mean).mean()
    assert np.abs(mean - model.predict(X)).mean() < 1


@pytest.mark.parametrize("loss", ["squared", "absolute"])
@pytest.mark.parametrize("attack", ["far", "close", "adaptive"])
def test_noise_free_data_is_recovered(loss, attack):
    X, y, corrupted = ATTACKS[attack](*plane(50, 2, noise=0)[:2])
    with pytest.warns(SteadfitWarning, match="Exact fit"):
        model = SoSRegressor(loss=loss).fit(X, y)
    assert_allclose([model.intercept_, *model.coef_], [1.5, 2, -1], atol=1e-8)
    assert model.gap_ == 0
    assert (model.outlier_mask_ == corrupted).all()


def test_the_relaxation_itself_finds_noise_free_data():
    X, y, _ = ATTACKS["far"](*plane(50, 2, noise=0)[:2])
    model = fit_sos(X, y, pilot=LinearRegression())
    assert_allclose([model.intercept_, *model.coef_], [1.5, 2, -1], atol=1e-8)
