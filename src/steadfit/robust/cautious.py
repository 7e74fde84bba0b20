"""The cautious fit: it gives up efficiency to ignore the regions where bad rows could hide.

Its trust in a row depends on the row's features alone. If the model is linear, that costs
variance and adds no bias, however the regions were chosen.
"""

from dataclasses import dataclass, replace

import numpy as np

from steadfit.core.arrays import TINY, Floats
from steadfit.core.order_statistics import NORMAL_MAD, quantile, spread
from steadfit.robust import bisquare
from steadfit.robust.bisquare import Fit, Regression
from steadfit.robust.dependence import CLEAR_EVIDENCE, Suspect, most_suspect, snapped
from steadfit.robust.sample import Sample

CAUTIOUS_CUTOFF = 3.0
# Trust falls as the fourth power of the distance past this many deviations along a direction.
TRUSTED_DEVIATIONS = 1.3
MAX_DIRECTIONS = 3
MAX_ROUNDS = 4


@dataclass(frozen=True)
class Screen:
    """Trust along one projection: a value for each slab, fading away from the ``center``."""

    direction: Floats
    offset: float
    edges: Floats
    slab_trust: Floats
    center: float
    deviation: float

    def trust(self, design: Floats) -> Floats:
        projection = self.direction @ design - self.offset
        slab = self.edges.searchsorted(snapped(projection))
        return self.slab_trust[slab] * centrality(projection - self.center, self.deviation)


@dataclass(frozen=True)
class CautiousFit:
    """The fit, the equations that it solves, their screens, and the first suspect direction."""

    fit: Fit
    regression: Regression
    screens: tuple[Screen, ...]
    suspect: Suspect | None


def trust(design: Floats, screens: tuple[Screen, ...]) -> Floats:
    """The product of the screens' trust and of a bound on leverage in any direction."""
    total = np.square(_nearness(design))
    for screen in screens:
        total *= screen.trust(design)
    return total


def centrality(distance: Floats, deviation: float) -> Floats:
    """``min(1, 1.3 deviation / |distance|) ** 4``."""
    reach = TRUSTED_DEVIATIONS * deviation
    return np.square(np.square(reach / np.maximum(np.abs(distance), reach)))


def cautious_fit(sample: Sample, start: Fit, floor: float) -> CautiousFit:
    """Screen one suspect direction after another, for as long as the rest shows dependence."""
    regression = Regression(sample, floor, CAUTIOUS_CUTOFF, trust(sample.design, ()))
    # The start saw only some of the rows, and its error would pass for dependence.
    state = CautiousFit(regression.solve(start, tolerance=0.05, max_steps=2), regression, (), None)
    # Rows this far out have lost all trust already, and would hide the directions that matter.
    unscreened = sample.weight * (_nearness(sample.design) > 0.03)
    for _ in range(MAX_DIRECTIONS):
        screened, evidence = _add_screen(state, unscreened)
        state = screened
        if evidence < CLEAR_EVIDENCE:
            break
        unscreened = unscreened * state.screens[-1].trust(sample.design)
    return replace(state, fit=state.regression.solve(state.fit, tolerance=2e-3, max_steps=15))


def _nearness(design: Floats) -> Floats:
    """``min(1, R^2 / |z|^2)``, where most rows of a normal sample lie within R."""
    radius = len(design) + 3 * np.sqrt(len(design))
    return radius / np.maximum(np.einsum("ij,ij->j", design, design), radius)


def _add_screen(before: CautiousFit, unscreened: Floats) -> tuple[CautiousFit, float]:
    """Alternate between aiming one more screen and refitting behind it.

    The first screen is added even without evidence: a small sample seldom has any, and the
    comparison with the efficient fit has more power than the table.
    """
    sample, state = before.regression.sample, before
    suspect, evidence, last_trust = None, 0.0, np.ones(len(unscreened))
    settled = max(0.05, np.sqrt(sample.rank / sample.weight.sum()))
    for _ in range(MAX_ROUNDS):
        residuals = sample.residuals(state.fit.coef) / state.fit.scale
        weight = unscreened * (np.abs(residuals) < bisquare.EFFICIENT_CUTOFF)
        if weight.sum() <= 2 * sample.rank:
            break
        is_first_round = suspect is None
        suspect = most_suspect(sample.design, residuals.clip(-10, 10), weight, suspect)
        if suspect is None or (
            before.screens and is_first_round and suspect.evidence < CLEAR_EVIDENCE
        ):
            break
        # Find the middle of the projection among rows that fit and were trusted a round ago.
        core = weight * bisquare.weights(residuals / 3.5) * last_trust**0.25
        screen = _screen(suspect, core + TINY)
        last_trust, evidence = screen.trust(sample.design), suspect.evidence
        regression = replace(before.regression, trust=before.regression.trust * last_trust)
        fit = regression.solve(state.fit, tolerance=0.01, max_steps=6)
        moved = np.linalg.norm(fit.coef - state.fit.coef) / fit.scale
        state = CautiousFit(fit, regression, (*before.screens, screen), before.suspect or suspect)
        if evidence < 1 or moved < settled:
            break
    return state, evidence


def _screen(suspect: Suspect, core: Floats) -> Screen:
    table, slab_trust = suspect.table, suspect.table.slab_trust()
    core, projection = core * slab_trust[table.slab], snapped(table.projection)
    center = quantile(projection, core)
    # The projection has variance 1. Along a mostly-zero column, the core's spread is far less.
    deviation = max(spread(projection - center, core) / NORMAL_MAD, 0.1)
    return Screen(suspect.direction, suspect.offset, table.edges, slab_trust, center, deviation)
