"""Flip probabilities estimated from the labels, by maximising their exact likelihood.

They show in how often labels disagree with the model where it is sure: a logistic curve goes to 0
and 1, and a flipped one levels off at ``p0`` and ``1 - p1``.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from steadfit.core.arrays import Floats, Indices
from steadfit.glm.design import Design
from steadfit.glm.losses import FlippedLogistic, Logistic, with_offset
from steadfit.glm.penalty import Penalty
from steadfit.glm.solver import Solver
from steadfit.shrinkage.sample import Sample

# Half the 95% quantile of chi-squared with one degree of freedom.
_SIGNIFICANT = 1.92
# The most of a recorded class that may be put down to flips from the other one.
_MOST_OF_A_CLASS = 0.95
_ROWS_PER_COLUMN = 50
VAGUE = 0.1
"""An estimate is vague if the data do not reject a value this far from it."""


@dataclass(frozen=True)
class FlipEstimate:
    flips: tuple[float, float]
    is_vague: bool


def estimate_flips(sample: Sample, *, fit_intercept: bool) -> FlipEstimate:
    """One probability for both classes, or one each if a likelihood-ratio test asks for two."""
    likelihood = _Likelihood(sample, fit_intercept)
    share = float(sample.weight @ sample.y)
    most = _MOST_OF_A_CLASS * np.array([share, 1 - share])
    common, common_value = likelihood.maximize([(0, most.min())])
    pair, pair_value = likelihood.maximize([(0, most[0]), (0, most[1])])
    flips, value = (
        (pair, pair_value) if pair_value > common_value + _SIGNIFICANT else (common, common_value)
    )
    others = (flips + side * VAGUE for side in (-1, 1))
    rivals = [other.clip(0) for other in others if other.max() >= 0 and (other < most).all()]
    is_vague = any(
        likelihood.maximize([(flip, flip) for flip in rival])[1] > value - _SIGNIFICANT
        for rival in rivals
    )
    low, high = flips.round(4)  # Further digits would be the optimiser's, not the data's.
    return FlipEstimate((float(low), float(high)), is_vague)


class _Likelihood:
    """The exact likelihood on lightly shrunk features, over the columns that matter.

    It is unpenalised but for a weak ridge, because a penalty flattens the curve as flips do, and
    would take their place.
    """

    def __init__(self, sample: Sample, fit_intercept: bool) -> None:
        self._design = sample.pilot_design(fit_intercept=fit_intercept)
        self._sample, self._labels, self._count = sample, sample.y, sample.count
        self._columns = _useful_columns(self._design, sample)
        self._ridge = 0.1 / sample.count
        solver = Solver(
            self._design, with_offset(Logistic(sample.y), sample.offset), columns=self._columns
        )
        solver.solve(Penalty.uniform(sample.n_features, l2=self._ridge), 1e-9, 100)
        self._start = np.append(solver.coef[self._columns], solver.intercept)

    def maximize(self, bounds: list[tuple[float, float]]) -> tuple[Floats, float]:
        """The best pair of probabilities within one or two ``bounds``, and its log-likelihood."""
        intercept = (None, None) if self._design.fit_intercept else (0, 0)
        best = minimize(
            self._loss_and_gradient,
            np.concatenate([self._start, [0.75 * low + 0.25 * high for low, high in bounds]]),
            jac=True,
            method="L-BFGS-B",
            bounds=[(None, None)] * len(self._columns) + [intercept, *bounds],
            options={"ftol": 1e-14, "gtol": 1e-8, "maxiter": 500, "maxcor": 30},
        )
        return np.resize(best.x[len(self._start) :], 2), -self._count * float(best.fun)

    def _loss_and_gradient(self, point: Floats) -> tuple[float, Floats]:
        design, size = self._design, len(self._columns)
        coef, flips = point[:size], np.resize(point[size + 1 :], 2) + 1e-9
        eta = self._sample.with_offset(design.combine(self._columns, coef) + point[size])
        loss = FlippedLogistic(self._labels, (flips[0], flips[1]))
        slopes, likelihoods = design.weight * loss.slopes(eta), loss.likelihoods(eta)
        pull = design.weight * (2 * self._labels - 1) / likelihoods
        by_flip = np.array([-pull @ expit(-eta), pull @ expit(eta)])
        gradient = [
            design.correlate(self._columns, slopes) + self._ridge * coef,
            slopes.sum(keepdims=True),
            by_flip if len(point) == size + 3 else by_flip.sum(keepdims=True),
        ]
        value = self._ridge * coef @ coef / 2 - design.weight @ np.log(likelihoods)
        return float(value), np.concatenate(gradient)


def _useful_columns(design: Design, sample: Sample) -> Indices:
    """All columns if rows are plentiful, and otherwise those that a cautious lasso keeps."""
    if sample.count >= _ROWS_PER_COLUMN * len(design.varying):
        return design.varying
    solver = Solver(design, with_offset(Logistic(sample.y), sample.offset))
    level = solver.slope_unit * sample.lasso_rate
    solver.solve(Penalty.uniform(sample.n_features, l1=level), 1e-9, 100)
    return np.flatnonzero(solver.coef)
