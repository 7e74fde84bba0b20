"""Robustness weights from the response, and what they do to its law.

Weights that fade with the residual cut more from a law's long tail than from its short one, and
would bias the mean. So each row's score is centred on the mean of the law *as weighted*, which
makes the fit Fisher-consistent. That is the conditionally unbiased form of Kunsch, Stefanski and
Carroll (1989), with a weight that redescends.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from steadfit.core.arrays import TINY, Floats
from steadfit.robust_glm.laws import GammaLaw, Law, Trials

# A weight falls from 1 to 0 over this many deviations.
FADE = 1.4
# The weighted moments are worked out at linear predictors this far apart, and interpolated.
STEP, REACH = 0.3, 15.0
# And for numbers of trials whose logs are this far apart, which includes each of 1 to 4.
TRIALS_STEP = 0.3
# An outcome is rare if it has less than this share of the trials.
RARE = 0.25


@dataclass(frozen=True)
class Window:
    """Full weight within ``width`` deviations of the fit, and none `FADE` beyond that.

    Every case of a rare outcome is surprising, so on that side only the surprise beyond its base
    rate counts. ``rarity`` is the log of how many times rarer than `RARE` it is: positive for
    rare successes or nonzero counts, and negative for rare failures.
    """

    width: float = np.inf
    rarity: float = 0.0

    def surprise(self, residuals: Floats) -> Floats:
        if not self.rarity:
            return np.abs(residuals)
        allowance = 2 * abs(self.rarity) * (residuals * self.rarity > 0)
        return np.sqrt(np.maximum(np.square(residuals) - allowance, 0))

    def weights(self, residuals: Floats) -> Floats:
        inside = (1 + (self.width - self.surprise(residuals)) / FADE).clip(0, 1)
        return inside * inside * (3 - 2 * inside)


def rarity(share: float) -> float:
    """For a response that is a success, or is not zero, in this ``share`` of the trials."""
    rarer = max(min(share, 1 - share), 1e-12)
    return float(np.copysign(max(np.log(RARE / rarer), 0), 0.5 - share))


class Moments(NamedTuple):
    """Of the weighted law, for each row.

    ``kept`` is the mean weight. The score's mean is ``shift`` times the Fisher information, and
    its variance ``spread`` times that. The last two are the same for the dispersion's score, in
    the unit that comes with it.
    """

    kept: Floats
    shift: Floats
    spread: Floats
    dispersion_shift: Floats
    dispersion_spread: Floats


def moments(law: Law, window: Window, eta: Floats, trials: Trials) -> Moments:
    """The lattice is fixed, so a row's moments do not depend on the other rows."""
    return Moments(*_interpolated(law, window, eta, trials, slice(None)))


def centered_score(
    law: Law, window: Window, y: Floats, eta: Floats, trials: Trials
) -> tuple[Floats, Floats]:
    """The law's score less its mean under the weighted law, and the Fisher information."""
    score, information = law.score(y, eta, trials)
    if np.isfinite(window.width):
        score -= information * _interpolated(law, window, eta, trials, slice(1, 2))[0]
    return score, information


def _interpolated(law: Law, window: Window, eta: Floats, trials: Trials, fields: slice) -> Floats:
    if isinstance(law, GammaLaw):  # Its shape is the same at any mean.
        return _single_trials(law, window, round(REACH / STEP), 1)[fields]
    place = (eta.clip(-REACH, REACH) + REACH) / STEP
    index = place.astype(np.intp)
    # Rounding the ends lets most blocks of a pass share one table.
    first = int(index.min()) // 4 * 4
    count = (int(index.max()) - first) // 4 * 4 + 5
    fraction, index = place - index, index - first
    if not np.ndim(trials):
        table = _single_trials(law, window, first, count)[fields]
    else:
        rounded = np.exp(np.round(np.log(trials) / TRIALS_STEP) * TRIALS_STEP).round()
        levels, level = np.unique(np.maximum(rounded, 1), return_inverse=True)
        index += level * count
        used = np.zeros(len(levels) * count, dtype=bool)
        used[index] = used[index + 1] = True
        level, step = np.divmod(np.flatnonzero(used)[:, None], count)
        table = np.zeros((len(Moments._fields), len(used)))
        table[:, used] = _tabulate(law, window, (first + step) * STEP - REACH, levels[level])
        table = table[fields]
    return table.take(index, axis=1) + fraction * np.diff(table).take(index, axis=1)


@lru_cache(maxsize=32)
def _single_trials(law: Law, window: Window, first: int, count: int) -> Floats:
    eta = (first + np.arange(count)[:, None]) * STEP - REACH
    return _tabulate(law, window, eta, np.ones_like(eta))


def _tabulate(law: Law, window: Window, eta: Floats, trials: Floats) -> Floats:
    y, log_mass = law.nodes(eta, trials)
    mass = np.exp(log_mass - log_mass.max(axis=1, keepdims=True))
    mass /= mass.sum(axis=1, keepdims=True)
    weighted = mass * window.weights(law.residuals(y, eta, trials))
    kept = weighted.sum(axis=1, keepdims=True) + TINY

    def mean_and_variance(score: Floats) -> tuple[Floats, Floats]:
        # A whole law's score has mean 0, so only the part that is cut off carries any error.
        mean = ((weighted - mass) * score).sum(axis=1, keepdims=True) / kept
        return mean, (weighted * np.square(score - mean)).sum(axis=1, keepdims=True) / kept

    score, information = law.score(y, eta, trials)
    mean, spread = mean_and_variance(score)
    score, unit = law.dispersion_score(y, eta, trials)
    others = mean_and_variance(score / (unit + TINY))
    return np.hstack([kept, mean / information, spread / information, *others]).T
