"""Each column on a scale on which its honest values are roughly normal."""

from dataclasses import dataclass

import numpy as np
from scipy.special import exprel, ndtri

from steadfit.core.arrays import TINY, Floats, Mask
from steadfit.core.blocks import Block
from steadfit.core.order_statistics import quantile
from steadfit.core.solving.basis import LARGEST
from steadfit.core.solving.linear_algebra import gram
from steadfit.diagnostics.cells.spikes import MOSTLY_ONE_VALUE, SLACK, stands_apart

TAIL, MOST_LOPSIDED = 0.07, 100
FEWEST_TO_JUDGE_A_GAP = 30


@dataclass(frozen=True)
class Margins:
    """Maps each column to roughly normal scores, and back to values from ``low`` to ``high``.

    With ``u = (x - center) / unit`` and ``g`` the ``skew``, the score is ``log(1 + g u) / g`` on
    the long side, which inverts Tukey's g-distribution, and ``u`` on the short side. A column that
    is not ``varied`` is mostly one value, and its unit is the reach of its other values.
    """

    center: Floats
    unit: Floats
    skew: Floats
    varied: Floats
    low: Floats
    high: Floats

    @classmethod
    def learn(cls, sample: Block, coded: Mask, honest: Mask) -> "Margins":
        """Without the ``coded`` cells, and those that stand apart and are not known ``honest``."""
        described = []
        for column, left_out, kept in zip(sample.X.T, coded.T, honest.T, strict=True):
            values, place = np.unique(column, return_inverse=True)
            median = quantile(column, sample.weight)
            apart = stands_apart(values, median)[place]
            # Among the few nonzero values of a spline's outer basis function, wide gaps are usual.
            judged = np.count_nonzero(~apart & (column != median)) >= FEWEST_TO_JUDGE_A_GAP
            usual = kept | ~(apart & (judged | left_out))
            mass = np.bincount(place, sample.weight * (usual & ~left_out))
            shape = _describe(values[mass > 0], mass[mass > 0] / mass.sum())
            described.append((*shape, column[usual].min(), column[usual].max()))
        return cls(*np.transpose(described))

    def outside(self, X: Floats, ranges: float = 0.0) -> Mask:
        """Beyond the usual values, by over so many of their ``ranges``."""
        with np.errstate(over="ignore"):
            reach = 2 * ranges * (self.high / 2 - self.low / 2)
            return np.less(X, self.low - reach) | np.greater(X, self.high + reach)

    def standardized(self, X: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return ((X - self.center) / self.unit).clip(-LARGEST, LARGEST)

    def scatter(self, rows: Block) -> tuple[Floats, Floats]:
        """The covariance of the standardised columns, and its inverse after a slight ridge."""
        columns, share = self.standardized(rows.X), rows.weight / rows.weight.sum()
        covariance = gram((columns - share @ columns).T, share)
        length = np.sqrt(covariance.diagonal() + 1e-12)
        lengths = np.outer(length, length)
        inverse = np.linalg.inv(covariance / lengths + 1e-9 * np.eye(len(length)))
        return covariance, inverse / lengths

    def scores(self, X: Floats) -> Floats:
        u = self.standardized(X)
        bend = np.maximum(self.skew * u, TINY)
        return u * (np.log1p(bend) / bend)

    def values(self, scores: Floats) -> Floats:
        with np.errstate(over="ignore"):
            u = scores * exprel(np.maximum(self.skew * scores, 0))
            return (self.center + self.unit * u).clip(self.low, self.high)


def _describe(values: Floats, share: Floats) -> tuple[float, float, float, bool]:
    """One column's centre, unit and skew, and whether it is varied."""
    mode = share.argmax()
    if len(values) == 1:
        return values[0], float(np.finfo(float).max), 0.0, False
    if SLACK * share[mode] > MOSTLY_ONE_VALUE:
        others = values != values[mode]
        reach = quantile(np.abs(values[others] - values[mode]), share[others], 1 - TAIL)
        return values[mode], reach, 0.0, False
    lower, median, upper = (quantile(values, share, level) for level in (TAIL, 0.5, 1 - TAIL))
    up, down, z = upper - median, median - lower, ndtri(1 - TAIL)
    bend = np.log(max(up, down / MOST_LOPSIDED) / max(down, up / MOST_LOPSIDED))
    return median, (up + down) / (z * (exprel(bend) + exprel(-bend))), bend / z, True
