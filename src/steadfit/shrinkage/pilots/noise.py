"""A robust estimate of the noise's scale, also with more features than rows."""

import numpy as np

from steadfit.core.arrays import Floats
from steadfit.core.order_statistics import NORMAL_MAD, quantile
from steadfit.glm.losses import Huber
from steadfit.glm.penalty import Penalty
from steadfit.glm.scales import center_and_scale, standard_scores
from steadfit.glm.solver import Solver
from steadfit.shrinkage.sample import Sample

HUBER_CONSTANT = 1.345
"""The bend of Huber's loss, in noise deviations, that is 95% efficient under normal noise."""

_MOST_ROUNDS = 20
# Half of the weight, whatever the order of summation.
_HALF = 0.5 - 1e-9


def noise_scale(sample: Sample, y: Floats) -> float:
    """The fixed point of: fit a Huber lasso tuned to the scale, then measure its residuals.

    The penalty is the scale times ``sqrt(log d / n)``, the paper's rate. It keeps the fit from
    interpolating, and it falls with the scale, so a strong signal is not mistaken for noise.
    The answer depends on none of the user's tuning, and all candidates can share it.

    If most responses are one value, the fixed point is zero, and Huber's loss at that scale would
    favour a fit without slopes. The answer is then the scale of the other responses.
    """
    center, scale = center_and_scale(y, sample.weight)
    if sample.weight @ (y == center) > _HALF:
        return scale
    design = sample.pilot_design()
    penalty = Penalty.uniform(sample.n_features, l1=sample.lasso_rate / HUBER_CONSTANT)
    least = 1e-7 * scale
    coef, intercept = np.zeros(sample.n_features), 0.0
    for _ in range(_MOST_ROUNDS):
        target = standard_scores(y, center, HUBER_CONSTANT * scale)
        solver = Solver(design, Huber(target))
        solver.restart(coef, intercept)
        solver.solve(penalty, tol=1e-9, max_steps=50)
        freedom = max(1 - np.count_nonzero(solver.coef) / sample.count, 0.25)
        target -= solver.eta
        residual = quantile(np.abs(target, out=target), sample.weight) / NORMAL_MAD
        ratio = np.clip(HUBER_CONSTANT * residual / np.sqrt(freedom), 0.02, 1)
        scale, coef, intercept = scale * ratio, solver.coef / ratio, solver.intercept / ratio
        del solver, target  # Before the next are made.
        if ratio > 0.9 or scale < least:
            break
    return float(scale)
