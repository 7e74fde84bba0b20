"""The family that is named for a response, and silence for an ordinary one."""

import numpy as np
import pytest
from glm_samples import responses

from steadfit.robust_glm.advice import suggest_family

RNG = np.random.default_rng(0)
X, NOISE = RNG.normal(size=(2, 600))
RESPONSES = {
    "coded 1 and 2": (1.0 + (X > 0), "binomial"),
    "small counts": (responses("poisson", X / 3 - 0.3, RNG), "poisson"),
    "wide counts": (responses("negative_binomial", 1.5 + X, RNG), "negative_binomial"),
    "costs": (np.exp(X / 2 + NOISE), "gamma"),
    "costs with zeros": (np.exp(X / 2 + NOISE) * (RNG.random(600) < 0.7), "poisson"),
    "normal": (10 + X + NOISE, None),
    "ages": ((40 + 8 * X + 5 * NOISE).round(), None),
    "a rating": ((2 + X + NOISE).round().clip(0, 4), None),
    "a few wild rows": ((10 + X + NOISE) * np.where(np.arange(600) < 20, 100, 1), None),
}


@pytest.mark.parametrize("name", RESPONSES)
def test_the_family_that_is_named(name):
    y, family = RESPONSES[name]
    for fitted in (None, np.polyval(np.polyfit(X, y, 1), X)):
        assert getattr(suggest_family(y, fitted=fitted), "family", None) == family


def test_skew_that_the_features_explain_prompts_nothing():
    fitted = 5 + 10 * np.exp(X)
    assert suggest_family(fitted + NOISE).family == "gamma"
    assert suggest_family(fitted + NOISE, fitted=fitted) is None


def test_rows_without_weight_do_not_count():
    y = np.append(np.arange(50) % 2, 7.0)
    assert suggest_family(y, 1.0 * (y < 2)).family == "binomial"
