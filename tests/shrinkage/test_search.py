import numpy as np
import pandas as pd
import pytest
from joblib import parallel_config
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import xlogy
from shrinkage_samples import KINDS, model, parameters, sample, truth
from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import Lasso, LassoCV
from sklearn.model_selection import GroupKFold

from steadfit import ShrinkageClassifierCV, ShrinkageRegressorCV, SteadfitWarning


@pytest.mark.parametrize("kind", KINDS)
def test_the_fit_is_the_best_candidate_on_all_rows(kind):
    X, y = sample(kind, 500, degrees=3)
    searched = model(kind, searched=True, cv=3).fit(X, y)
    table = pd.DataFrame(searched.cv_results_)
    best = table.loc[table["mean_loss"].mask(table["unbounded"]).idxmin()]
    stated = model(kind)
    stated.set_params(**{name: best[name] for name in table if name in stated.get_params()})
    assert_allclose(parameters(searched), parameters(stated.fit(X, y)), atol=1e-8)

    place = searched.loss_path_.mean(axis=1).argmin()
    assert searched.alphas_[place] == searched.alpha_
    assert searched.alphas_[-1] == 0
    assert np.isinf(table["feature_threshold"]).any()
    coefs, intercepts = stated.path(X, y, searched.alphas_[:-1])
    if searched.alpha_ > 0:  # Without a penalty the norm is another, and so is its threshold.
        assert_allclose(searched.coef_path_[:-1], coefs, atol=1e-7)
        assert_allclose(searched.intercept_path_[:-1], intercepts, atol=1e-7)


def test_scores_are_the_exact_likelihood_of_raw_held_out_rows():
    X, y = sample("weighted", 400)
    groups, grid = np.arange(400) % 8, {"alpha": [0.05, 0.01], "feature_threshold": [1.0, None]}
    searched = model("weighted", searched=True, cv=GroupKFold(2), **grid).fit(X, y, groups=groups)
    table = pd.DataFrame(searched.cv_results_)
    assert len(table) == 4
    for fold, (train, test) in enumerate(GroupKFold(2).split(X, y, groups)):
        for _, row in table.iterrows():
            fitted = model("weighted", **row[list(grid)]).fit(X[train], y[train])
            recorded = 0.1 + 0.8 * fitted.predict_proba(X[test])[:, 1]
            loss = -np.mean(xlogy(y[test], recorded) + xlogy(1 - y[test], 1 - recorded))
            assert row[f"split{fold}_loss"] == pytest.approx(loss, rel=1e-3)


def test_it_beats_the_lasso_under_heavy_tails():
    errors = []
    for seed in range(3):
        rng = np.random.default_rng(seed)
        X = rng.standard_t(4.1, (150, 200))
        y = X @ truth(200) + rng.standard_t(1.5, 150)
        rivals = ShrinkageRegressorCV(cv=3), LassoCV(cv=3, eps=0.05)
        errors.append([np.linalg.norm(one.fit(X, y).coef_ - truth(200)) for one in rivals])
    ours, lasso = np.mean(errors, axis=0)
    assert ours < 0.75 * lasso


def test_gross_cells_do_not_force_strong_shrinkage_on_long_true_tails():
    rng = np.random.default_rng(0)
    X = rng.lognormal(size=(2000, 2))
    y = X @ [1, 2] + rng.normal(size=2000)
    X[0, 0], y[1] = 1e12, 1e12
    assert_allclose(ShrinkageRegressorCV(0.0, cv=3).fit(X, y).coef_, [1, 2], atol=0.15)


def test_a_candidate_is_not_chosen_for_the_score_of_its_rescue():
    X, y = load_breast_cancer(return_X_y=True)  # Its classes can be separated.
    with pytest.warns(SteadfitWarning, match="Only the chosen penalty"):
        searched = ShrinkageClassifierCV([0.1, 0.01, 0], norm=None).fit(X, y)
    assert searched.cv_results_["unbounded"].tolist() == [False, False, True]
    assert searched.cv_results_["mean_loss"].argmin() == 2
    assert searched.alpha_ == 0.01


def test_a_strong_clean_signal_is_not_shrunk():
    X, noise = sample("gaussian", 100, 150)[0], np.random.default_rng(1).normal(size=100)
    fitted = ShrinkageRegressorCV(response_threshold=[2, None], cv=3).fit(
        X, X @ truth(150) + 1e-3 * noise
    )
    assert fitted.alphas_[-1] > 0
    assert_allclose(fitted.coef_, truth(150), atol=2e-3)


@pytest.mark.parametrize("kind", ["gaussian", "huber"])
def test_the_units_of_the_response_do_not_matter(kind):
    X, y = sample(kind, 100, degrees=3)
    plain, scaled = (model(kind, searched=True, cv=2).fit(X, v) for v in (y, 1e9 * y + 1e10))
    assert_allclose(scaled.coef_ / 1e9, plain.coef_, atol=1e-6)


def test_workers_change_nothing_and_progress_goes_to_standard_error(capsys):
    X, y = sample("logistic")
    alone = ShrinkageClassifierCV([0.1, 0.01]).fit(X, y)
    assert capsys.readouterr() == ("", "")
    with parallel_config("threading"):  # Processes take seconds to start.
        shared = ShrinkageClassifierCV([0.1, 0.01], n_jobs=2, verbose=True).fit(X, y)
    printed = capsys.readouterr()
    assert printed.out == ""
    assert "Validating" in printed.err
    assert_allclose(shared.cv_results_["mean_loss"], alone.cv_results_["mean_loss"])


def test_the_path_of_sparse_features_is_sparse():
    X, y = sample("gaussian", 100, 30, density=0.3)
    alphas, thresholds = [0.01, 0.1, 0.03], {"norm": None, "response_threshold": None}
    expected = [Lasso(alpha, tol=1e-12).fit(X, y).coef_ for alpha in alphas]
    coefs, _ = model("gaussian", shrunk=False).path(sparse.csr_array(X), y, alphas)
    assert_allclose(coefs.toarray(), expected, atol=1e-7)
    searched = ShrinkageRegressorCV(alphas, **thresholds).fit(sparse.csr_array(X), y)
    assert searched.coef_path_.nnz == np.count_nonzero(expected)
    assert_allclose(searched.coef_path_.toarray(), np.array(expected)[[1, 2, 0]], atol=1e-7)
