"""Noise whose size varies with a feature or with the fitted value.

The log of a row's scale is a sum of a few terms, each with two slopes in the normal score of one
index.
That holds noise in proportion to a skewed feature, as well as two groups with unequal noise.

The residuals above the fit and those below it are fitted apart, and only what they agree on is
kept. This step is our own: honest noise widens on both sides, and a bend or a cluster on one.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from steadfit.core.arrays import TINY, Floats, Mask
from steadfit.core.order_statistics import knots, robust_z
from steadfit.core.solving import bisquare
from steadfit.core.solving.linear_algebra import regress
from steadfit.core.solving.reweighting import Iterate, reweight

MAX_TERMS = 3
FALSE_ALARM_RATE = 0.01
# The scale's loss is the bisquare at this cutoff. These are its mean and its slope in -log s,
# under normal noise.
CUTOFF, MEAN_LOSS, LOSS_SLOPE = 3.0, 0.2427, 0.35
# No term changes the scale by more than a factor of 400.
LARGEST_LOG = 6.0


@dataclass(frozen=True)
class NoiseTerm:
    """The log of a factor in the noise: ``logs`` at the ``knots`` of ``direction @ columns``.

    It is linear between the knots, and level beyond them.
    """

    direction: Floats
    knots: Floats
    logs: Floats


@dataclass(frozen=True)
class NoiseShape:
    """Each row's noise over the fit's scale. With no ``terms``, it is 1."""

    terms: tuple[NoiseTerm, ...] = ()
    least: float = 0.0

    def factor(self, columns: Floats) -> Floats:
        if not self.terms:
            return np.full(columns.shape[1], max(self.least, 1.0))
        logs = np.zeros(columns.shape[1])
        for term in self.terms:
            logs += np.interp(term.direction @ columns, term.knots, term.logs)
        return np.maximum(np.exp(logs), self.least)


def noise_shape(
    columns: Floats,
    coef: Floats,
    residuals: Floats,
    weight: Floats,
    known: NoiseShape,
    ignored: Mask | None = None,
) -> NoiseShape:
    """Select terms forwards, among the standardised ``columns`` and the fit ``coef @ columns``.

    ``residuals`` are in scales. Rows out of reach of the ``known`` shape are left out, so a shape
    that is learnt again reaches farther into a long tail. The ``ignored`` columns get no term.
    """
    weight = weight * bisquare.within_reach(residuals, known.factor(columns))
    sides = [weight * (residuals > 0), weight * (residuals < 0)]
    if min(side.sum() for side in sides) < 10:
        return NoiseShape()
    fitted = robust_z(coef @ columns, weight)
    places = np.arange(len(coef)) if ignored is None else (~ignored).nonzero()[0]
    tested = columns if len(places) == len(coef) else columns[places]
    # Both sides must pass a test on 2 degrees of freedom, each by chance with exp(-threshold / 2).
    threshold = np.log((1 + len(places)) / FALSE_ALARM_RATE)
    terms: list[NoiseTerm] = []
    for _ in range(MAX_TERMS):
        left = residuals / NoiseShape(tuple(terms)).factor(columns)
        evidence = _score_tests(fitted, tested, left, sides[0])
        if evidence.max() > threshold:
            evidence = np.minimum(evidence, _score_tests(fitted, tested, left, sides[1]))
        best = int(evidence.astype(np.float32).argmax())
        if evidence[best] <= threshold:
            break
        term = _term(
            np.eye(1, len(coef), places[best - 1])[0] if best else coef, columns, left, sides
        )
        # No step, so that no one row turns it on.
        share = min(2 * (evidence[best] / threshold - 1), 1)
        terms.append(NoiseTerm(term.direction, term.knots, share * term.logs))
    if not any(term.logs.any() for term in terms):
        return NoiseShape()
    left, level = residuals / NoiseShape(tuple(terms)).factor(columns), 1.0
    for _ in range(6):
        level = bisquare.improved_noise_scale(level, bisquare.noise_sums(left, weight, level, 0))
    first = NoiseTerm(terms[0].direction, terms[0].knots, terms[0].logs + np.log(level))
    return NoiseShape((first, *terms[1:]), known.least)


def _two_slopes(scores: Floats) -> Floats:
    """Unlike a parabola, they let one tail rise without the other."""
    return np.array([np.ones(len(scores)), np.minimum(scores, 0), np.maximum(scores, 0)])


def _losses(residuals: Floats) -> Floats:
    return bisquare.losses(residuals / CUTOFF)


def _score_tests(fitted: Floats, columns: Floats, residuals: Floats, weight: Floats) -> Floats:
    """``n R^2`` of the losses on an index and its square, as in Koenker's test.

    The indices are the ``fitted`` value, and then each column.
    """
    rows = (weight > 0).nonzero()[0]
    linear = np.concatenate([fitted[None, rows], columns.take(rows, axis=1)])
    linear.clip(-4.0, 4.0, out=linear)
    share, losses = weight[rows] / weight.sum(), _losses(residuals[rows])
    losses -= share @ losses
    linear -= (linear @ share)[:, None]
    square = linear * linear
    variance = square @ share + 1e-9
    weighted, lean = square * share, linear @ (share * losses)
    skew = np.vecdot(weighted, linear) / variance
    rest = np.maximum(np.vecdot(weighted, square) - variance**2 - skew**2 * variance, 0) + 1e-6
    explained = lean**2 / variance + np.square(square @ (share * losses) - skew * lean) / rest
    return weight.sum() * explained / (share @ np.square(losses) + TINY)


def _log_scale(basis: Floats, residuals: Floats, weight: Floats) -> Floats:
    """The coefficients on ``basis`` of the log of the residuals' scale, by Fisher's scoring."""

    def step(fit: Iterate, weights: Floats) -> Iterate:
        coef = fit.coef + regress(basis, (_losses(fit.residuals) - MEAN_LOSS) / LOSS_SLOPE, weights)
        return Iterate(coef, residuals * np.exp(-(coef @ basis).clip(-20, 20)))

    start = Iterate(np.zeros(len(basis)), residuals)
    return reweight(
        start, lambda fit: weight * bisquare.within_reach(fit.residuals), step, max_steps=12
    ).coef


def _term(direction: Floats, columns: Floats, residuals: Floats, sides: list[Floats]) -> NoiseTerm:
    index, weight = direction @ columns, sides[0] + sides[1]
    widest = -ndtri(1 / (weight.sum() + 1))
    grid = np.linspace(-widest, widest, 15)
    # Take the knots from both ends, so that negating a column changes nothing.
    ends = np.append(knots(index, weight, ndtr(grid)), -knots(-index, weight, ndtr(grid)))
    places = np.unique(ends)
    below = (index < places[:, None]) @ weight + (index <= places[:, None]) @ weight
    scores = ndtri(below / (2 * weight.sum()))
    basis = _two_slopes(np.interp(index, places, scores))
    curves = [_log_scale(basis, residuals, side)[1:] @ _two_slopes(scores)[1:] for side in sides]
    agreed = np.median([*curves, np.zeros(len(places))], axis=0)
    # Noise may grow towards either end. A peak in the middle is where two clusters meet.
    troughed = np.maximum(np.minimum.accumulate(agreed), np.minimum.accumulate(agreed[::-1])[::-1])
    return NoiseTerm(direction, places, troughed.clip(-LARGEST_LOG, LARGEST_LOG))
