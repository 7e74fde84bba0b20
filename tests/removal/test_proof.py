"""The proof, whole and step by step, against every subset of small samples."""

from itertools import combinations

import numpy as np
import pytest
from removals import KINDS, case

from steadfit.removal import term
from steadfit.removal.bounds import grams, maximum, proof
from steadfit.removal.bounds.cells import Cells
from steadfit.removal.bounds.grams import RemovedGram, norm, top
from steadfit.removal.term import Term


def contradicted(seeds):
    return (seed for seed in seeds if case(seed).is_contradicted(case(seed).audit()))


@pytest.fixture
def poor_search(monkeypatch):
    """No proof is tried inside the attained range, so a good search would hide a fault."""
    search = Term._search

    def halved(*arguments):
        worst = search(*arguments)
        return worst._replace(fall=worst.fall / 2)

    monkeypatch.setattr(Term, "_search", halved)


def test_no_range_is_false_and_most_are_close(monkeypatch):
    # Less tuning, for speed, and the same check of each bound. The next test has all the tuning.
    monkeypatch.setattr(term, "TIGHT", 2)
    monkeypatch.setattr(term, "BALANCES", (1,))
    monkeypatch.setattr(term, "CAPS", (np.inf, 0.8))
    monkeypatch.setattr(proof, "STEPS", 8)
    ratios = []
    for seed in range(1000):
        one = case(seed)
        result = one.audit()
        assert not one.is_contradicted(result), seed
        if 0 < (width := float(one.high[-1] - one.low[-1])) < np.inf:
            ratios.append((result.upper[0] - result.lower[0]) / width)
    assert np.isfinite(ratios).mean() > 0.8
    assert np.median(ratios) < 1.2


@pytest.mark.usefixtures("poor_search")
def test_the_proof_does_not_lean_on_the_search():
    assert list(contradicted(range(4 * len(KINDS)))) == []


BREAKS = {
    "cells are free": (Cells, "charged", lambda self, values: values),
    "rows carry nothing": (RemovedGram, "bounds", lambda self, k: [0 * self.Z.T @ self.Z]),
    "no cross terms": (maximum, "by_pairs", lambda mu, v, k: top(mu, k)),
    "parabolas dip": (maximum, "_summit", lambda mu, *_: mu.clip(0).sum()),
    "a row too few": (proof, "top", lambda values, k: top(values, k - 1)),
    "no leverage": (proof.Influence, "of_one_row", lambda self, h: (self.a * self.r).max()),
}


@pytest.mark.usefixtures("poor_search")
@pytest.mark.parametrize("name", BREAKS)
def test_enumeration_catches_a_broken_proof(name, monkeypatch):
    monkeypatch.setattr(*BREAKS[name])
    assert next(contradicted(range(200)), None) is not None


@pytest.mark.parametrize("seed", range(2 * len(KINDS)))
def test_signs_and_attained_ends_in_exact_arithmetic(seed):
    one = case(seed)
    result = one.audit()
    sign = result.sign(0)
    safe = min(sign.safe, one.k)
    assert not safe or one.low[safe] > 0 or one.high[safe] < 0
    if sign.rows is not None and len(sign.rows):
        assert sign.safe < len(sign.rows)
        assert one.without(sign.rows) * one.without([]) < 0
    exact = [float(one.without(rows[0])) for rows in (result.lower_rows, result.upper_rows)]
    slack = 1e-6 * np.ptp(exact) + 1e-12 * (KINDS[seed % len(KINDS)] in ("exact", "ties"))
    attained = [*result.attained_lower, *result.attained_upper]
    assert attained == pytest.approx(exact, rel=1e-6, abs=slack)


@pytest.mark.parametrize("seed", range(12))
def test_each_gram_bound_is_above_every_removal(seed):
    rng, n, k = np.random.default_rng(seed), 16, 1 + seed % 3
    cells = Cells(rng.integers(-1, seed % 4, n), rng.choice([1.0, 1 + 3 * (seed % 2)], n))
    Z = np.linalg.qr(rng.standard_t(2 + seed, (n, 2 + seed % 6)))[0]
    each = np.stack([cells.charged(a * b) for a in Z.T for b in Z.T], 1).reshape(n, Z.shape[1], -1)
    sums = each[list(combinations(range(n), k))].sum(axis=1)
    bounds = RemovedGram(Z, cells).bounds(k)
    assert min(np.linalg.eigvalsh(bound - sums).min() for bound in bounds) > -1e-12
    assert min(map(norm, bounds)) < 2 * np.linalg.eigvalsh(sums).max()


def test_the_fourth_moment_is_above_a_planted_cluster():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 12))
    X[:200] = np.sqrt(12) * np.eye(12)[0]
    Z = np.linalg.qr(X)[0]
    by_moments = RemovedGram(Z, Cells(np.full(4000, -1), np.ones(4000)))._by_moments(200)
    assert 1 <= by_moments / norm(Z[:200].T @ Z[:200]) < 1.5


def test_the_traceless_moment_has_the_spectrum_of_its_definition():
    Z = np.random.default_rng(0).standard_t(3, (30, 4))
    u = np.array([(np.outer(z, z) - z @ z * np.eye(4) / 4).ravel() for z in Z])
    spectrum = np.linalg.eigvalsh(u.T @ u)[-9:]
    assert np.linalg.eigvalsh(grams._traceless_moment(Z))[-9:] == pytest.approx(spectrum)


@pytest.mark.parametrize("seed", range(8))
def test_both_bounds_are_above_the_maximum(seed):
    rng, n = np.random.default_rng(seed), 10
    mu, v = rng.normal(-0.5, size=n), rng.normal(size=(n, 1 + seed % 3)) * 0.1 * (1 + seed)
    chosen = np.arange(2**n)[:, None] >> np.arange(n) & 1
    values = chosen @ mu + np.square(chosen @ v).sum(axis=1)
    assert maximum.by_pairs(mu, v, 3) >= values[chosen.sum(axis=1) <= 3].max()
    parabolas = maximum.Parabolas()
    assert min(parabolas.bound(mu, v, 3)[0] for _ in range(10)) >= values.max()
