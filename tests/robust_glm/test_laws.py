"""The laws and the weighted moments against SciPy's distributions and brute-force sums."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import expit

from steadfit.core.errors import InputError
from steadfit.robust_glm.judge import OUTLIER_CUTOFF, Judge
from steadfit.robust_glm.laws import law_of
from steadfit.robust_glm.window import Window, moments, rarity

CASES = [
    ("poisson", 0.0, 1.0),
    ("negative_binomial", 0.3, 1.0),
    ("negative_binomial", 2.5, 1.0),
    ("gamma", 0.2, 1.0),
    ("gamma", 2.0, 1.0),
    ("binomial", 0.0, 1.0),
    ("binomial", 0.0, 20.0),
]


def peer(family, dispersion, trials, eta):
    """The law of y times its trials."""
    if family == "binomial":
        return stats.binom(int(trials), expit(eta))
    if family == "gamma":
        return stats.gamma(1 / dispersion, scale=dispersion * np.exp(eta))
    if not dispersion:
        return stats.poisson(np.exp(eta))
    return stats.nbinom(1 / dispersion, 1 / (1 + dispersion * np.exp(eta)))


@pytest.mark.parametrize(("family", "dispersion", "trials"), CASES)
def test_residuals_flags_and_quantiles_are_those_of_the_law(family, dispersion, trials):
    rng = np.random.default_rng(0)
    eta = rng.uniform(-6, 6, 3000)
    counts = peer(family, dispersion, trials, eta + rng.normal(size=3000) * 2).rvs(random_state=rng)
    law, judge = (
        peer(family, dispersion, trials, eta),
        Judge(family, law_of(family, dispersion), Window()),
    )
    step = 0 if family == "gamma" else law.pmf(counts) / 2
    below, above = law.cdf(counts) - step, law.sf(counts) + step
    expected = np.where(below < above, stats.norm.ppf(below), stats.norm.isf(above))
    given = counts / trials, eta, None if trials == 1 else np.full(3000, trials)
    assert_allclose(judge.residuals(*given), expected.clip(-37.04, 37.04), atol=1e-2, rtol=1e-3)
    assert_array_equal(judge.flags(*given), np.abs(expected) > OUTLIER_CUTOFF)
    assert judge.flags(*given).any()
    assert_allclose(judge.quantiles(0.9, *given[1:]) * trials, law.ppf(0.9), rtol=1e-9)


@pytest.mark.parametrize(("family", "dispersion", "trials"), CASES)
@pytest.mark.parametrize("eta", [-3.1, -0.8, 1.3, 4.0])
def test_the_weighted_score_is_centred(family, dispersion, trials, eta):
    """That is Fisher consistency, and the tightest window tries it hardest."""
    law, window, truth = (
        law_of(family, dispersion),
        Window(1.8),
        peer(family, dispersion, trials, eta),
    )
    if family == "gamma":
        y, mass = truth.ppf((np.arange(20_000) + 0.5) / 20_000), np.full(20_000, 1 / 20_000)
    else:
        counts = np.arange(truth.isf(1e-12) + 1)
        y, mass = counts / trials, truth.pmf(counts)
    etas, sizes = np.full(len(y), eta), 1.0 if trials == 1 else np.full(len(y), trials)
    weighted = mass * window.weights(law.residuals(y, etas, sizes))
    score, information = law.score(y, etas, sizes)
    expected = moments(law, window, etas, sizes)
    assert expected.kept[0] == pytest.approx(weighted.sum(), abs=0.003)
    assert abs(weighted @ (score - information * expected.shift)) < 0.003 * np.sqrt(information[0])


@pytest.mark.parametrize(
    ("family", "dispersion"), [("gamma", 0.3), ("poisson", 0.3), ("poisson", 2e-5)]
)
def test_the_dispersions_score_is_a_derivative_of_the_log_likelihood(family, dispersion):
    y, eta = np.array([1.0, 2, 7, 30, 12]), np.linspace(0, 3, 5)

    def log_likelihood(value):
        law = peer(family, value, 1, eta)
        return law.logpdf(y) if family == "gamma" else law.logpmf(y)

    slope = (log_likelihood(dispersion + 1e-5) - log_likelihood(dispersion - 1e-5)) / 2e-5
    assert_allclose(law_of(family, dispersion).dispersion_score(y, eta, 1.0)[0], slope, atol=1e-3)


@pytest.mark.parametrize("share", [0.001, 0.999])
def test_a_case_of_a_rare_outcome_is_flagged_only_far_below_its_base_rate(share):
    judge = Judge("binomial", law_of("binomial"), Window(3.2, rarity(share)))
    sign, y = np.sign(0.5 - share), np.full(2, 1.0 * (share < 0.5))
    weights, flags = judge.verdicts(y, -sign * np.array([7.0, 18.0]))
    assert (weights.tolist(), flags.tolist()) == ([1, 0], [False, True])


@pytest.mark.parametrize("width", [2.5, np.inf])
def test_a_judge_survives_json(width):
    judge = Judge("gamma", law_of("gamma", 0.37), Window(width, 0.2))
    saved = json.loads(json.dumps(judge.to_dict(), allow_nan=False))
    assert Judge.from_dict(saved) == judge
    for key, value in [
        ("family", "normal"),
        ("dispersion", -1),
        ("width", "wide"),
        ("rarity", None),
    ]:
        with pytest.raises(InputError, match=key):
            Judge.from_dict(saved | {key: value})
