"""The cautious fit: it gives up efficiency to ignore the regions where bad rows could hide.

It is a Mallows-type GM-estimator (Maronna et al., *Robust Statistics*, chapter 5). Aiming its
leverage weights by the residuals is our own step. A row's weight depends on its features alone, so
in a linear model it costs only variance.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from steadfit.core.arrays import TINY, Floats
from steadfit.core.order_statistics import NORMAL_MAD, bins_of, quantile, spread
from steadfit.core.solving import bisquare
from steadfit.core.solving.linear_algebra import Design, squared_lengths
from steadfit.diagnostics.slabs import snapped
from steadfit.robust.regression import Fit, Regression
from steadfit.robust.search.dependence import CLEAR_EVIDENCE, Suspect, most_suspect

SCREENED_CUTOFF, TIGHT_CUTOFF = 3.0, 2.5
# A weight falls as the fourth power of the distance past this many deviations along a direction.
CENTRAL_DEVIATIONS = 1.3
MAX_DIRECTIONS = 3
MAX_ROUNDS = 4


@dataclass(frozen=True)
class Screen:
    """Leverage weights along one projection: one for each slab, fading away from the ``center``."""

    direction: Floats
    offset: float
    edges: Floats
    slab_weight: Floats
    center: float
    deviation: float

    def weight(self, design: Design) -> Floats:
        projection = self.direction @ design - self.offset
        reach = CENTRAL_DEVIATIONS * self.deviation
        centrality = np.square(reach / np.maximum(np.abs(projection - self.center), reach))
        return self.slab_weight[bins_of(snapped(projection), self.edges)] * centrality**2


@dataclass(frozen=True)
class CautiousFit:
    """The fit, the equations that it solves, their screens, and the first suspect direction.

    ``screens`` is None if the equations have no leverage weights at all.
    """

    fit: Fit
    regression: Regression
    screens: tuple[Screen, ...] | None
    suspect: Suspect | None


def leverage_weight(design: Design, screens: tuple[Screen, ...]) -> Floats:
    """The product of the screens' weights and of a bound on leverage in any direction."""
    total = np.square(_nearness(design))
    for screen in screens:
        total *= screen.weight(design)
    return total


def screened_fit(
    efficient: Regression, start: Fit, is_harmless: Callable[[Fit], bool]
) -> CautiousFit:
    """Screen one suspect direction after another, for as long as the rest shows dependence.

    If nothing shows any, and the fit without screens ``is_harmless``, that is the result.
    """
    sample, bounded = efficient.sample, leverage_weight(efficient.sample.design, ())
    regression = replace(efficient, cutoff=SCREENED_CUTOFF, leverage_weight=bounded)
    # The start saw only some of the rows, and its error would pass for dependence.
    state = CautiousFit(regression.solve(start, 0.05, 2), regression, (), None)
    unscreened, is_optional = sample.weight, is_harmless(state.fit)
    for _ in range(MAX_DIRECTIONS):
        state, evidence = _add_screen(state, unscreened, is_optional)
        if is_optional and not state.screens:
            return state
        if evidence < CLEAR_EVIDENCE or not state.screens:
            break
        unscreened = unscreened * state.screens[-1].weight(sample.design)
    return replace(state, fit=state.regression.solve(state.fit, 2e-3, 15))


def tight_fit(screened: CautiousFit) -> CautiousFit:
    """A low cutoff and no screens, for bad rows that lie in no region of their own."""
    regression = replace(screened.regression, cutoff=TIGHT_CUTOFF, leverage_weight=1.0)
    return CautiousFit(regression.solve(screened.fit, 3e-3, 30), regression, None, screened.suspect)


def _nearness(design: Design) -> Floats:
    """``min(1, R^2 / |z|^2)``, where most rows of a normal sample lie within R."""
    radius = len(design) + 3 * np.sqrt(len(design))
    return radius / np.maximum(squared_lengths(design), radius)


def _add_screen(
    before: CautiousFit, unscreened: Floats, is_optional: bool
) -> tuple[CautiousFit, float]:
    """Alternate between aiming one more screen and refitting behind it.

    Unless it ``is_optional``, the first screen is added even without evidence: a small sample
    seldom has any, and the comparison with the efficient fit has more power than the table.
    """
    sample, state, earlier = before.regression.sample, before, before.screens or ()
    evidence, last_weight = 0.0, np.ones(len(unscreened))
    settled = max(0.05, np.sqrt(sample.rank / sample.weight.sum()))
    for count in range(MAX_ROUNDS):
        residuals = state.regression.standardized(state.fit)
        weight = unscreened * (np.abs(residuals) < bisquare.EFFICIENT_CUTOFF)
        if weight.sum() <= 2 * sample.rank:
            break
        suspect = most_suspect(sample, residuals.clip(-10.0, 10.0), weight)
        if suspect is None or (earlier and count == 0 and suspect.evidence < CLEAR_EVIDENCE):
            break
        if is_optional and count == 0 and suspect.evidence < 1 and not suspect.is_far:
            break
        # Find the middle of the projection among rows that fit and were let through a round ago.
        core = weight * bisquare.weights(residuals / 3.5) * last_weight**0.25
        screen = _screen(suspect, core + TINY)
        last_weight, evidence = screen.weight(sample.design), suspect.evidence
        total = before.regression.leverage_weight * last_weight
        regression = replace(before.regression, leverage_weight=total)
        fit = regression.solve(state.fit, 0.01, 6)
        moved = np.linalg.norm(fit.coef - state.fit.coef) / fit.scale
        state = CautiousFit(fit, regression, (*earlier, screen), before.suspect or suspect)
        if evidence < 1 or moved < settled:
            break
    return state, evidence


def _screen(suspect: Suspect, core: Floats) -> Screen:
    table, slab_weight = suspect.table, suspect.table.slab_weight()
    core, projection = core * slab_weight[table.slab], snapped(table.projection)
    center = quantile(projection, core)
    # The projection has variance 1. Along a mostly-zero column, the core's spread is far less.
    deviation = max(spread(projection - center, core) / NORMAL_MAD, 0.1)
    return Screen(suspect.direction, suspect.offset, table.edges, slab_weight, center, deviation)
