"""How far to move from the efficient fit towards a cautious one. The whole rule is our own.

A real model is always a little wrong, and then a cautious fit follows the middle and extrapolates.
Bad rows are the better account only if three things hold:

1. the fits differ by more than chance, scaled up by the lack of fit of the rows that are kept;
2. there is a second population of rows, and not a smooth bend;
3. the cautious fit misses only a minority of the rows.

Each is graded from 0 to 1, and the grades are multiplied. None is a step, so one row cannot turn
one fit into the other.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from steadfit.core.arrays import TINY, Floats
from steadfit.core.order_statistics import robust_z
from steadfit.diagnostics.roughness import discrete_columns, roughness, shoulder
from steadfit.diagnostics.slabs import Bands, SlabTable
from steadfit.robust.regression import Fit, Regression
from steadfit.robust.sample import Sample, Survey
from steadfit.robust.search.cautious import CautiousFit
from steadfit.robust.search.dependence import Suspect
from steadfit.robust.search.hausman import slope_difference
from steadfit.robust.search.lack_of_fit import score_test

# The values at which each grade is 0, and 1. The first three are in standard errors.
DIFFERENCE = 3.5, 5.5
ROUGHNESS = 2.8, 4.4
SHOULDER = 2.4, 3.6
MISSED_SHARE = 0.4, 0.25
# In a long real table every test is significant, so evidence is scaled down to this many rows.
MOST_ROWS = 2000
# A cautious fit that would move the fitted values by fewer scales than this is not worth a warning.
LEAST_MOVE = 0.05
# One that would move them by more than this needs more evidence of a second population.
USUAL_MOVE = 0.75
# With this many rows, whatever would earn some caution leaves a hint in the residuals.
TELLING_ROWS, TELLING_ROWS_PER_COLUMN = 500, 40


@dataclass(frozen=True)
class Comparison:
    """A ``cautious`` fit beside the ``efficient`` solution of ``regression``."""

    survey: Survey
    regression: Regression
    efficient: Fit
    cautious: CautiousFit

    @cached_property
    def caution(self) -> float:
        """From 0 for the efficient fit to 1 for the cautious one."""
        if self.distance < LEAST_MOVE:
            return 0.0
        worth = np.sqrt(min(MOST_ROWS / self.seen.sum(), 1))
        worth_as_second = worth * min(USUAL_MOVE / self.distance, 1)
        hump = worth_as_second * self._shoulder()
        # Stop at the first test that fails. With many columns, fits differ even by chance.
        tests: list[Callable[[], bool]] = [
            lambda: worth * self._difference > DIFFERENCE[0],
            lambda: worth_as_second * self._roughness > ROUGHNESS[0],
        ]
        is_wide = worth**2 * self.survey.sample.rank > DIFFERENCE[0] ** 2
        is_tilted = all(test() for test in (tests[::-1] if is_wide else tests))
        if not (is_tilted or hump > SHOULDER[0]):
            return 0.0
        if not (minority := grade(self._missed_share(), MISSED_SHARE)):
            return 0.0
        dispersion, tilted = self._overdispersion(), 0.0
        if is_tilted:
            tilted = grade(worth * self._difference / dispersion, DIFFERENCE)
            tilted *= grade(worth_as_second * self._roughness, ROUGHNESS)
        # A second hump is a second population too, and may move the intercept alone.
        caution = minority * max(tilted, grade(hump / dispersion, SHOULDER))
        return caution if caution * self.distance >= LEAST_MOVE else 0.0

    @cached_property
    def distance(self) -> float:
        """The root mean square gap between the fits, in scales."""
        return float(np.sqrt(self.seen @ np.square(self.gap) / (self.seen.sum() + TINY)))

    @cached_property
    def position(self) -> Floats:
        """Where each row lies along the direction in which the fits part."""
        difference = self.cautious.fit.coef - self.efficient.coef
        return difference @ self.survey.sample.design / self.efficient.scale

    @cached_property
    def gap(self) -> Floats:
        return self.position / self.regression.stretch

    @cached_property
    def seen(self) -> Floats:
        """The weight of the rows that the efficient fit does not reject outright."""
        is_seen = np.abs(self.regression.standardized(self.efficient)) < self.regression.cutoff
        return self.survey.sample.weight * is_seen

    @cached_property
    def residuals(self) -> Floats:
        """Those of the cautious fit, in its own scale."""
        return self.cautious.regression.standardized(self.cautious.fit)

    @cached_property
    def _difference(self) -> float:
        return slope_difference(
            (self.regression, self.efficient),
            (self.cautious.regression, self.cautious.fit),
            fit_intercept=self.survey.basis.standardizer.fit_intercept,
        )

    def _shoulder(self) -> float:
        """On the side that the efficient fit leans to. Screens are no answer to a shoulder."""
        if self.cautious.screens is not None:
            return 0.0
        return shoulder(-np.sign(self.seen @ self.gap) * self.residuals, self.survey.sample.weight)

    def _overdispersion(self) -> float:
        statistic, df = score_test(self.survey, self.cautious.regression, self.cautious.fit)
        return max(statistic / df, 1.0)

    def _missed_share(self) -> float:
        """The share of the rows in slabs whose middle it clearly misses, by over 0.2 scales."""
        residuals = self.residuals.clip(-1.5, 1.5)
        table = SlabTable.of(robust_z(self.position, self.seen), Bands.of(residuals, self.seen))
        sizes = table.sizes[:, 0]
        offsets = np.abs(np.bincount(table.slab, self.seen * residuals, len(sizes)))
        missed = ((offsets - 0.2 * sizes) / np.sqrt(sizes) - 1.5).clip(0, 1)
        return float(sizes @ missed / sizes.sum())

    @cached_property
    def _roughness(self) -> float:
        """Along the direction in which the fits part, or the one that the search suspected."""
        suspect, survey = self.cautious.suspect, self.survey
        positions = [self.position] + ([suspect.table.projection] if suspect else [])
        discrete = discrete_columns(survey.columns, survey.grouping)
        return max(
            roughness(survey.sample.design, one, self.residuals, self.seen, discrete)
            for one in (robust_z(position, self.seen) for position in positions)
        )


def shows_nothing(sample: Sample, suspect: Suspect, residuals: Floats) -> bool:
    """Whether a sample is long enough to show a second population, and has no hint of one.

    That would be a dependence beyond chance, a far group, or half of the least `SHOULDER`. In a
    short sample, only a comparison of the fits has the power to find it.
    """
    if sample.weight.sum() < max(TELLING_ROWS, TELLING_ROWS_PER_COLUMN * sample.rank):
        return False
    if suspect.evidence >= 1 or suspect.is_far:
        return False
    return all(shoulder(side * residuals, sample.weight) < SHOULDER[0] / 2 for side in (1, -1))


def grade(value: float, ends: tuple[float, float]) -> float:
    return float(min(max((value - ends[0]) / (ends[1] - ends[0]), 0), 1))
