"""The cautious fit: it gives up efficiency to ignore the regions where bad rows could hide.

It is a Mallows-type GM-estimator (Maronna et al., *Robust Statistics*, chapter 5). Aiming its
leverage weights by the residuals is our own step. A row's weight depends on its features alone, so
in a linear model it costs only variance.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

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
    efficient: Regression, start: Fit, is_needless: Callable[[Suspect, Floats], bool]
) -> CautiousFit | None:
    """Screen one suspect direction after another, for as long as the rest shows dependence.

    There is no fit if the first suspect and the residuals that led to it show that it
    ``is_needless``.
    """
    sample, bounded = efficient.sample, leverage_weight(efficient.sample.design, ())
    regression = replace(efficient, cutoff=SCREENED_CUTOFF, leverage_weight=bounded)
    # The start saw only some of the rows, and its error would pass for dependence.
    state = CautiousFit(regression.solve(start, 0.05, 2), regression, (), None)
    unscreened = sample.weight
    for _ in range(MAX_DIRECTIONS):
        if (lead := _lead(state, unscreened)) is None:
            break
        if not state.screens and is_needless(lead.suspect, lead.residuals):
            return None
        # The first screen needs no evidence: the comparison of the fits has more power.
        if state.screens and lead.suspect.evidence < CLEAR_EVIDENCE:
            break
        state, screen, evidence = _add_screen(state, unscreened, lead)
        if evidence < CLEAR_EVIDENCE:
            break
        unscreened = unscreened * screen
    return replace(state, fit=state.regression.solve(state.fit, 2e-3, 15))


def tight_fit(screened: CautiousFit) -> CautiousFit:
    """A low cutoff and no screens, for bad rows that lie in no region of their own."""
    regression = replace(screened.regression, cutoff=TIGHT_CUTOFF, leverage_weight=1.0)
    return CautiousFit(regression.solve(screened.fit, 3e-3, 30), regression, None, screened.suspect)


def _nearness(design: Design) -> Floats:
    """``min(1, R^2 / |z|^2)``, where most rows of a normal sample lie within R."""
    radius = len(design) + 3 * np.sqrt(len(design))
    return radius / np.maximum(squared_lengths(design), radius)


class _Lead(NamedTuple):
    """A ``suspect``, and the standardised ``residuals`` and the ``weight`` that gave it."""

    suspect: Suspect
    residuals: Floats
    weight: Floats


def _lead(state: CautiousFit, unscreened: Floats) -> _Lead | None:
    sample, residuals = state.regression.sample, state.regression.standardized(state.fit)
    weight = unscreened * (np.abs(residuals) < bisquare.EFFICIENT_CUTOFF)
    if weight.sum() <= 2 * sample.rank:
        return None
    suspect = most_suspect(sample, residuals.clip(-10.0, 10.0), weight)
    return None if suspect is None else _Lead(suspect, residuals, weight)


def _add_screen(
    before: CautiousFit, unscreened: Floats, lead: _Lead
) -> tuple[CautiousFit, Floats, float]:
    """Alternate between aiming one more screen and refitting behind it.

    The screen's weights and its evidence follow the fit.
    """
    sample, state, earlier = before.regression.sample, before, before.screens or ()
    screened = np.ones(len(unscreened))
    settled = max(0.05, np.sqrt(sample.rank / sample.weight.sum()))
    for count in range(1, MAX_ROUNDS + 1):
        suspect, residuals, weight = lead
        # Find the middle of the projection among rows that fit and were let through a round ago.
        core = weight * bisquare.weights(residuals / 3.5) * screened**0.25
        screen = _screen(suspect, core + TINY)
        screened = screen.weight(sample.design)
        total = before.regression.leverage_weight * screened
        regression = replace(before.regression, leverage_weight=total)
        fit = regression.solve(state.fit, 0.01, 6)
        moved = np.linalg.norm(fit.coef - state.fit.coef) / fit.scale
        state = CautiousFit(fit, regression, (*earlier, screen), before.suspect or suspect)
        is_done = suspect.evidence < 1 or moved < settled or count == MAX_ROUNDS
        if is_done or (again := _lead(state, unscreened)) is None:
            break
        lead = again
    return state, screened, suspect.evidence


def _screen(suspect: Suspect, core: Floats) -> Screen:
    table, slab_weight = suspect.table, suspect.table.slab_weight()
    core, projection = core * slab_weight[table.slab], snapped(table.projection)
    center = quantile(projection, core)
    # The projection has variance 1. Along a mostly-zero column, the core's spread is far less.
    deviation = max(spread(projection - center, core) / NORMAL_MAD, 0.1)
    return Screen(suspect.direction, suspect.offset, table.edges, slab_weight, center, deviation)
