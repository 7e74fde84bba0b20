"""Choosing between the efficient fit and the cautious one.

Real data is seldom quite linear, and then the cautious fit is a poor summary: it follows the middle
and extrapolates. So the efficient fit stands unless the two differ, the difference has no innocent
explanation, and a minority of the rows accounts for it.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from steadfit.core.arrays import TINY, Floats
from steadfit.core.linear_algebra import gram, inverse_root, regress
from steadfit.core.order_statistics import NORMAL_MAD, quantile, spread
from steadfit.robust import bisquare
from steadfit.robust.bisquare import EFFICIENT_CUTOFF, Fit, Regression
from steadfit.robust.cautious import CautiousFit, centrality
from steadfit.robust.dependence import Bands, SlabTable, Suspect
from steadfit.robust.hausman import slopes_differ
from steadfit.robust.sample import Sample

# A score test's threshold, in standard errors. It is high because the direction was searched for.
MIDDLE_ROWS_THRESHOLD = 4.0
# The cautious fit is harmless if its mean absolute residual is at most this times the other's.
HARMLESS_COST = 1.12
# Otherwise it may miss this share of the rows, where a miss is more than so many noise scales.
LARGEST_MINORITY, LARGEST_MISS = 1 / 3, 0.2


@dataclass(frozen=True)
class _Disagreement:
    """Both fits' residuals, in units of the efficient fit's scale."""

    sample: Sample
    efficient: Floats
    cautious: Floats

    @cached_property
    def pull(self) -> Floats:
        """Each row's weight in the efficient fit."""
        return self.sample.weight * bisquare.weights(self.efficient / EFFICIENT_CUTOFF)

    @cached_property
    def seen(self) -> Floats:
        """The weight of the rows that the efficient fit does not reject outright."""
        return self.sample.weight * (self.pull > 0)

    @cached_property
    def position(self) -> Floats:
        """Where each row lies along the direction in which the fits part, in robust deviations."""
        gap = self.efficient - self.cautious
        gap = gap - quantile(gap, self.pull)
        return gap * NORMAL_MAD / spread(gap.round(9), self.pull + TINY)


def is_pulled(
    regression: Regression, efficient: Fit, cautious: CautiousFit, *, fit_intercept: bool
) -> bool:
    """Whether bad rows have moved the ``efficient`` solution of ``regression``."""
    sample, suspect = regression.sample, cautious.suspect
    both = _Disagreement(
        sample,
        sample.residuals(efficient.coef) / efficient.scale,
        sample.residuals(cautious.fit.coef) / efficient.scale,
    )
    scale_ratio = cautious.fit.scale / efficient.scale
    if not both.pull.any():
        return False
    if not slopes_differ(regression, efficient, cautious, fit_intercept=fit_intercept):
        alarm = _leans_to_a_second_mode(both, scale_ratio)
    elif suspect is not None and _is_curvature(cautious, suspect):
        alarm = False
    else:
        alarm = (
            _middle_rows_object(both)
            or _has_lumps(both, both.position)
            or (suspect is not None and _has_lumps(both, suspect.table.projection))
        )
    return alarm and _blames_a_minority(both, scale_ratio)


def _middle_rows_object(both: _Disagreement) -> bool:
    """Whether the rows in the middle lean away from the efficient fit, towards the cautious one.

    Screens that were chosen by residuals can confirm a chance tilt. This score test weighs rows by
    their position alone.
    """
    design = both.sample.design
    instrument = both.position * centrality(both.position, 1.0)
    instrument -= regress(design, instrument, both.pull) @ design
    terms = both.pull * both.efficient * instrument
    return terms.sum() > MIDDLE_ROWS_THRESHOLD * np.sqrt(terms @ (terms / both.sample.weight))


def _has_lumps(both: _Disagreement, position: Floats) -> bool:
    """Whether residuals vary with ``position`` by more than a smooth change of mean and spread."""
    position, residuals = position.clip(-4, 4), both.efficient.clip(-10, 10)
    parabola = np.array([np.ones(len(position)), position, position**2])
    for _ in range(2):
        pull = both.seen * bisquare.weights(residuals / EFFICIENT_CUTOFF)
        residuals = residuals - regress(parabola, residuals, pull) @ parabola
    width = regress(parabola, np.abs(residuals), both.seen) @ parabola
    table = SlabTable(position, Bands.of(residuals / np.maximum(width, 0.2), both.seen))
    return table.evidence(both.sample.rank) > 1


def _is_curvature(cautious: CautiousFit, suspect: Suspect) -> bool:
    """Whether a parabola that the trusted rows show by themselves explains the others too.

    Then the far rows are not corrupt. The truth is curved, and all rows should shape the line.
    """
    regression, fit, table = cautious.regression, cautious.fit, suspect.table
    sample = regression.sample
    design = np.vstack([sample.design, np.square(table.projection)])
    straight = sample.residuals(fit.coef) / fit.scale
    trusted = sample.weight * regression.trust * (np.abs(straight) < regression.cutoff)
    pull = trusted * bisquare.weights(straight / regression.cutoff)
    root = inverse_root(gram(design, pull))
    terms = (root[:, -1] @ root @ design) * pull * straight
    if terms.sum() ** 2 <= 9 * (terms @ (terms / sample.weight)):
        return False
    curved = straight
    for _ in range(3):
        pull = trusted * bisquare.weights(curved / regression.cutoff)
        curved = curved - regress(design, curved, pull) @ design
    seen = np.minimum(np.abs(straight), np.abs(curved)) < bisquare.EFFICIENT_CUTOFF
    remaining = SlabTable(table.projection, Bands.of(curved.clip(-10, 10), sample.weight * seen))
    return remaining.dependence - remaining.df < 0.4 * (table.dependence - table.df)


def _leans_to_a_second_mode(both: _Disagreement, scale_ratio: float) -> bool:
    """Whether the residuals have a second hump, and the efficient fit has moved towards it.

    A skewed law falls steadily from its mode. Shifted rows make the histogram rise again.
    """
    weight, total = both.sample.weight, both.sample.weight.sum()
    lean = both.pull @ (both.cautious - both.efficient) / both.pull.sum()
    if abs(lean) < 2 / np.sqrt(total):
        return False
    # Keep the efficient slopes: an error in the cautious ones could itself set a group apart.
    residuals = np.sign(lean) * (both.efficient + lean) / scale_ratio
    counts = np.histogram(residuals, 16, (-2, 6), weights=weight)[0]
    counts = counts[1:] + counts[:-1]  # Windows one scale wide.
    counts = counts[counts[:6].argmax() :]
    valley = np.minimum.accumulate(counts)
    return (counts - valley - 3 * np.sqrt(counts + valley + 1)).max() > 0.003 * total


def _blames_a_minority(both: _Disagreement, scale_ratio: float) -> bool:
    """Whether the cautious fit costs little, or runs through the middle of most slabs.

    If a minority is corrupt, the true fit is right everywhere else. If the truth is not linear,
    the cautious fit is right only where it was made.
    """
    seen = both.seen
    if seen @ np.abs(both.cautious) < HARMLESS_COST * (seen @ np.abs(both.efficient)):
        return True
    # A fit this far from the other has lost part of the design, such as one of two set-points.
    if seen @ np.square(both.cautious - both.efficient) > 3**2 * seen.sum():
        return False
    residuals = (both.cautious / scale_ratio).clip(-1.5, 1.5)
    table = SlabTable(both.position, Bands.of(residuals, seen))
    sizes = table.sizes[:, 0]
    offsets = np.bincount(table.slab, seen * residuals, len(sizes))
    missed = np.abs(offsets) > LARGEST_MISS * sizes + 2 * np.sqrt(sizes)
    return sizes[missed].sum() <= LARGEST_MINORITY * sizes.sum()
