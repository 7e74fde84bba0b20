from math import comb, log

import numpy as np
import pytest

from steadfit.lasso.selection import forward_selection, price


def test_the_price_is_the_extended_bics():
    assert price(4, 100, 30) == pytest.approx(4 * log(100) + 2 * log(comb(30, 4)))


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_it_agrees_with_refitting_at_every_step(fit_intercept):
    rng = np.random.default_rng(0)
    Z = rng.normal(size=(60, 15)) + rng.normal(size=(60, 1)) + 0.5
    y, weight = Z[:, :4] @ [2, -1, 1, 0.3] + rng.normal(size=60), rng.uniform(0, 2, 60)

    def rss(columns):
        design = np.column_stack([np.full(60, 1.0 * fit_intercept), Z[:, columns]])
        root = np.sqrt(weight)
        return weight @ (y - design @ np.linalg.lstsq(design * root[:, None], y * root)[0]) ** 2

    order = []
    for _ in range(10):
        order.append(min(set(range(15)) - set(order), key=lambda one: rss([*order, one])))
    size = min(range(10), key=lambda k: 60 * log(rss(order[:k])) + price(k, 60, 15))
    assert size >= 2
    for spare in (0, 2):
        chosen = forward_selection(Z, y, weight, 60, fit_intercept=fit_intercept, spare=spare)
        assert chosen.tolist() == sorted(order[: size + spare])
