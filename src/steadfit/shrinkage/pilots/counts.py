"""Which counts are extreme for their own row, and not merely for the sample.

Under a log link, clean counts span orders of magnitude, and the largest say most about the slopes.
Clipping them all at one bound, as suits heavy-tailed noise, can turn a coefficient's sign.
"""

from dataclasses import dataclass, replace

import numpy as np

from steadfit.core.arrays import Floats
from steadfit.core.order_statistics import NORMAL_MAD, quantile
from steadfit.glm.design import Design
from steadfit.glm.families import LARGEST_EXPONENT
from steadfit.glm.losses import Poisson, with_offset
from steadfit.glm.penalty import Penalty
from steadfit.glm.solver import Solver
from steadfit.shrinkage.sample import Sample

# Each round lets a count grow by a bounded factor, so a wild one cannot vouch for itself in a few.
_ROUNDS = 4
PILOT_THRESHOLD = 2.5
"""The threshold at which the pilot fit clips."""


@dataclass(frozen=True)
class Expectation:
    """A pilot fit in the user's units, and the robust deviation of ``log(y + 1/2)`` about it."""

    coef: Floats
    intercept: float
    dispersion: float = 0.0

    def centers(self, sample: Sample, design: Design) -> Floats:
        """The expected ``log(y + 1/2)``, at the features as they were shrunk for ``design``."""
        eta = design.combine(design.varying, (self.coef * design.unit)[design.varying])
        eta += self.intercept + self.coef @ design.offset
        return np.logaddexp(sample.with_offset(eta), np.log(0.5))

    def clip(
        self,
        sample: Sample,
        design: Design,
        bounds: tuple[float, float],
        threshold: float,
        *,
        fades: bool = True,
    ) -> Floats:
        """Clip to ``bounds``, but spare the counts within ``threshold`` deviations of the expected.

        If it ``fades``, that allowance is gone at twice the distance, so no use to a wild count.
        """
        clipped = sample.y.clip(*bounds)
        rows = np.flatnonzero(clipped != sample.y)
        centers = self.centers(sample, design)[rows]
        reach = threshold * np.sqrt(self.dispersion**2 + np.exp(-centers))  # With Poisson's own.
        if fades:
            reach = (2 * reach - np.abs(np.log(sample.y[rows] + 0.5) - centers)).clip(0, reach)
        low, high = np.exp(np.minimum([centers - reach, centers + reach], LARGEST_EXPONENT)) - 0.5
        clipped[rows] = sample.y[rows].clip(np.minimum(low, bounds[0]), np.maximum(high, bounds[1]))
        return clipped


def expected_counts(sample: Sample, bounds: tuple[float, float]) -> Expectation:
    """A light Poisson lasso, fitted in turn to counts that are clipped around the last fit.

    It starts from the counts within ``bounds``, and depends on none of the user's tuning.
    """
    design, level = sample.pilot_design(), sample.lasso_rate / 2
    y, start = sample.y.clip(*bounds), None
    for _ in range(_ROUNDS):
        unit = float(sample.weight @ y)
        loss = with_offset(Poisson(y / unit, float(np.log(unit))), sample.offset)
        solver = Solver(design, loss)
        if start is not None:
            solver.restart(*start)
        noise = float(np.sqrt(sample.weight @ np.square(loss.slopes(solver.eta))))
        solver.solve(Penalty.uniform(sample.n_features, l1=level * noise), 1e-10, 50)
        start, coef = (solver.coef, solver.intercept), solver.coef / design.unit
        pilot = Expectation(coef, float(solver.intercept - coef @ design.offset))
        misses = np.abs(np.log(sample.y + 0.5) - pilot.centers(sample, design))
        pilot = replace(pilot, dispersion=quantile(misses, sample.weight) / NORMAL_MAD)
        y = pilot.clip(sample, design, bounds, PILOT_THRESHOLD, fades=False)
    return pilot
