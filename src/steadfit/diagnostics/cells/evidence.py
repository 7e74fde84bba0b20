"""Log odds that cells are wrong: does the response side with them, or with their imputations?

The rules and their constants are our own, and were set on public tables with and without damage.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Protocol

import numpy as np

from steadfit.core.arrays import Floats, Mask
from steadfit.core.blocks import Block
from steadfit.core.order_statistics import NORMAL_MAD, quantile
from steadfit.core.solving.basis import LARGEST
from steadfit.diagnostics.cells.features import FeatureModel
from steadfit.diagnostics.cells.joint import FAR_IN_ROW
from steadfit.diagnostics.cells.margins import Margins
from steadfit.diagnostics.cells.spikes import Spike, companions

DEGREES_OF_FREEDOM = 4
LOG_ODDS_AGAINST, LOG_ODDS_OF_SPIKE = 2.5, 1.0
# No model is exact: however many rows a group has, it may be off by this variance.
MISFIT = 0.1
# A group is unlike the rest if its squared Mahalanobis distance is this much more than chance.
UNLIKE = 0.3
# So many units out, a spike may be a code even if its rows are not missing at random.
GROSS = 10.0


class Fitted(Protocol):
    """A regression, in the user's units. The ``scale`` of an exact fit is 0."""

    @property
    def scale(self) -> float: ...

    def predict(self, X: Floats) -> Floats: ...


def cost(residual: Floats | float, variance: Floats | float) -> Floats:
    """Minus the log density of Student's t, up to a constant."""
    bend = np.log1p(np.square(residual) / variance / DEGREES_OF_FREEDOM)
    return (np.log(variance) + (DEGREES_OF_FREEDOM + 1) * bend) / 2


def prior(surprise: Floats | float) -> Floats:
    """Log odds from how many deviations out a value is. They are even at 12."""
    return 2 * np.log(np.maximum(surprise, 1) / FAR_IN_ROW) - LOG_ODDS_AGAINST


@dataclass(frozen=True)
class Witness:
    """Models of the features and of the response.

    ``scale`` is positive, and in the standardised ``units`` the slopes have the covariance
    ``scale ** 2`` times ``slope_covariance``.
    """

    features: FeatureModel
    fitted: Fitted
    scale: float
    units: Margins
    slope_covariance: Floats

    def residuals(self, X: Floats, y: Floats) -> Floats:
        with np.errstate(over="ignore", invalid="ignore"):
            residuals = (y - self.fitted.predict(X)) / self.scale
        return np.nan_to_num(residuals, nan=LARGEST).clip(-LARGEST, LARGEST)

    def noise(self, filled: Floats, missing: Mask) -> Floats:
        """The variance that imputing adds to each residual, by central differences."""
        variance, values = np.zeros(len(filled)), self.features.margins.values
        for rows, columns, block in self.features.joint.patterns(missing):
            scores = filled[rows[:, 0]]
            for axis in np.linalg.cholesky(np.linalg.inv(block)).transpose(2, 0, 1):
                step = np.zeros_like(scores)
                np.put_along_axis(step, columns, axis, axis=1)
                with np.errstate(over="ignore", invalid="ignore"):
                    upper = self.fitted.predict(values(scores + step))
                change = self.residuals(values(scores - step), upper)
                variance[rows[:, 0]] += np.square(change / 2)
        return variance

    def leverage(self, observed: Floats, mended: Floats) -> Floats:
        """The variance that the slopes' errors add, from the mended rows out to those observed."""
        shift = self.units.standardized(observed) - self.units.standardized(mended)
        return np.abs((shift @ self.slope_covariance * shift).sum(axis=1))

    def is_code(self, spike: Spike, sample: Block, missing: Mask, filled: Floats) -> bool:
        """Whether the rows of a spike, as a group, behave as if its value said nothing of them."""
        margins, rows = self.features.margins, sample.X[:, spike.column] == spike.value
        group, share = sample.take(rows), sample.weight / sample.weight.sum()
        tied = (np.equal(group.X, group.X[0]) & missing[rows]).all(axis=0)
        tied |= companions(spike, sample.X)  # Columns computed from one source share its spikes.
        inside, rest = share * rows / (share @ rows), share * ~rows / (share @ ~rows)
        imputed = missing[rows] & ~tied & ~self.features.derived
        observed = np.where(imputed, margins.values(filled[rows]), group.X)
        mended = observed.copy()  # Means keep the linear relations of the tied columns.
        mended[:, tied] = rest @ sample.X[:, tied].clip(margins.low[tied], margins.high[tied])
        scores = margins.scores(group.X[0])
        odds = self._group_odds(replace(group, X=observed), mended)
        odds += prior(np.abs(scores[tied]).max()) + LOG_ODDS_OF_SPIKE

        # Rows that are missing at random resemble the rest. Honest zeros and set-points do not.
        distance, along, expected = self._offset((inside - rest) @ filled, scores, tied)
        others, variance = np.count_nonzero(~tied), 1 / rows.sum() + 1 / (~rows).sum()
        if distance > (others + 3 * np.sqrt(2 * others)) * variance + UNLIKE:
            far = np.abs(margins.standardized(group.X[0])[tied]).max() > GROSS
            return bool(spike.apart and far and odds > 0)
        odds += cost(along - expected, variance + MISFIT) - cost(along, variance + MISFIT)
        return bool(odds > 0)

    def _group_odds(self, group: Block, mended: Floats) -> Floats:
        """From the group's median residual, as it is and as ``mended``."""
        median = partial(quantile, weight=group.weight)
        chance = np.pi / 2 / len(group.y)  # The variance of a median of standard normals.
        residuals = self.residuals(mended, group.y)
        noise = max(median(np.abs(residuals - median(residuals))) / NORMAL_MAD, 1) ** 2
        variance = chance + median(self.leverage(group.X, mended)) + MISFIT
        kept = cost(median(self.residuals(group.X, group.y)), variance)
        return kept - cost(median(residuals), chance * noise + MISFIT)

    def _offset(self, offset: Floats, scores: Floats, tied: Mask) -> tuple[float, float, float]:
        """Of a group's ``offset`` in the other columns, once whitened: its squared length, its
        length in the direction that the ``tied`` scores predict, and the length that they predict.
        """
        covariance = np.linalg.inv(self.features.joint.precision)
        shift = (scores.clip(-4, 4) - self.features.joint.mean)[tied]
        predicted = covariance[:, tied] @ np.linalg.solve(covariance[np.ix_(tied, tied)], shift)
        pair = np.array([offset, predicted])[:, ~tied]
        products = pair @ np.linalg.solve(covariance[np.ix_(~tied, ~tied)], pair.T)
        expected = np.sqrt(products[1, 1] + 1e-12)
        return products[0, 0], products[0, 1] / expected, expected
