"""The candidates that cross-validation tries, scaled to the data."""

import numpy as np

from steadfit.core.arrays import Floats
from steadfit.glm.solver import Solver
from steadfit.shrinkage.fitting import Fitter, Options
from steadfit.shrinkage.operators import Norm, rate
from steadfit.shrinkage.responses import Response
from steadfit.shrinkage.tuning.settings import Request

# Multiples of the "auto" thresholds, mildest first so that a tie goes to less shrinkage.
_FEATURE_MULTIPLES = np.array([np.inf, 6.0, 2.0, 1.0, 0.7, 0.5, 0.35])
_RESPONSE_MULTIPLES = np.array([np.inf, 6.0, 2.0, 1.0, 0.7, 0.5])
# The mildest finite threshold differs from none only by stopping values this many times beyond it.
_GROSS = 5.0
# However many rows there are, or weights say there are, one candidate is as strong as this.
_STRONG_RATE = 2.0

_ALPHAS_PER_DECADE = 15
_FEWEST_DECADES = 0.6
_MOST_FIRST_ALPHAS = 60
_WIDEST_RANGE = 1e12


def threshold_pairs(response: Response, request: Request, norm: Norm) -> list[tuple[float, float]]:
    """Every pair of a feature and a response threshold. The list is as long for either norm.

    An automatic threshold that no row reaches becomes infinity, and is not fitted a second time.
    """
    sample = response.sample
    features, responses = request.feature_thresholds, request.response_thresholds
    papers_rate = rate(norm, sample.count, sample.n_features)
    if features is None:
        auto, longest = sample.auto_threshold(norm), sample.row_norms(norm).max()
        features = _reached(auto * _stretched(_FEATURE_MULTIPLES, papers_rate), longest)
    if responses is None:
        thresholds = papers_rate * _stretched(_RESPONSE_MULTIPLES, papers_rate)
        responses = _reached(thresholds, np.abs(response.scores()).max())
    return [(feature, clip) for feature in features for clip in responses]


def first_alphas(response: Response, options: Options, request: Request) -> list[float]:
    """A descending geometric sequence, from no effect of the features to next to no penalty.

    Under the l1 part, it starts where the first column enters and ends where narrow columns would
    enter by chance alone. Under the l2 part, it runs from far above to far below the curvature.
    """
    setting = request.setting(response.sample, alpha=1.0)
    fitter = Fitter(response, options, setting.norm, setting.feature_threshold)
    design, objective = fitter.design, fitter.objective(setting.response_threshold)
    if len(design.varying) == 0:
        return [1.0]
    solver, ratio = Solver(design, objective.loss), options.l1_ratio
    # In logarithms, since an unshrunk cell of 1e300 would overflow these products.
    log_units = np.log(fitter.spreads[design.varying])
    narrow, wide = np.quantile(log_units, [0.1, 1], method="lower")
    ends = []
    if ratio > 0:
        chance = solver.slope_unit / np.sqrt(response.sample.count)
        pulls = np.maximum(np.abs(solver.gradient[design.varying]), chance)
        luckiest = chance * np.sqrt(max(np.log(len(design.varying)), 1))
        top, bottom = (np.log(pulls) + log_units).max(), np.log(luckiest / 2) + narrow
        ends.append(np.array([top + 1e-9, bottom]) + np.log(objective.slope_unit) - np.log(ratio))
    if ratio < 1:
        curvature = abs(design.weight @ objective.loss.curvatures(solver.eta))
        level = np.log(curvature * (objective.slope_unit / objective.eta_unit) / (1 - ratio))
        ends.append(level + np.array([2 * wide + np.log(1e3), 2 * narrow + np.log(1e-2)]))
    top, bottom = np.min(ends, axis=0).clip(-600, 700)
    top = min(top, bottom + np.log(_WIDEST_RANGE))
    decades = max((top - bottom) / np.log(10), _FEWEST_DECADES)
    count = min(int(np.ceil(_ALPHAS_PER_DECADE * decades)), _MOST_FIRST_ALPHAS)
    return list(np.exp(top) * np.logspace(0, -decades, count + 1))


def further_alphas(alphas: list[float], count: int) -> list[float]:
    """The next ``count`` terms of the sequence."""
    return list(alphas[-1] * (alphas[-1] / alphas[-2]) ** np.arange(1, count + 1))


def _stretched(multiples: Floats, papers_rate: float) -> Floats:
    power = max(np.log(_STRONG_RATE / papers_rate) / np.log(multiples[-1]), 1)
    return np.where(multiples < 1, multiples**power, multiples)


def _reached(thresholds: Floats, largest: float) -> tuple[float, ...]:
    is_reached = thresholds < largest
    is_reached[1] = thresholds[1] < largest / _GROSS
    return tuple(np.where(is_reached, thresholds, np.inf).tolist())
