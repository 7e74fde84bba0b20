"""How far to discount the regions that disagree with the fit. The whole rule is our own.

As in the linear fit, bad rows are the better account only if the other rows are then straight,
the regions hold a minority, and there is a sign of a second population: either smooth terms cannot
explain the regions, or the rows thin out and gather again there. Each is graded from 0 to 1, so
that one row cannot turn one fit into the other.
"""

from dataclasses import replace

import numpy as np

from steadfit.core.arrays import TINY, Floats
from steadfit.core.order_statistics import robust_z
from steadfit.diagnostics.roughness import discrete_columns, roughness
from steadfit.robust.search.choice import USUAL_MOVE, grade
from steadfit.robust_glm.equations import Solution
from steadfit.robust_glm.sample import Sample
from steadfit.robust_glm.search.evidence import added_terms, smooth_terms, with_nearest_spline
from steadfit.robust_glm.search.far import Reach
from steadfit.robust_glm.search.regions import Misfit, Region, worst_region
from steadfit.robust_glm.search.screens import Screens, Spared
from steadfit.robust_glm.search.start import is_coarse

MAX_REGIONS = 3
# On clean rows, the scan's statistic seldom exceeds this plus the number of numeric columns.
CHANCE = 14.0
# The values at which each grade is 0, and 1. Evidence is a statistic over what chance can reach.
EVIDENCE = 0.8, 1.4
UNEXPLAINED_SHARE = 0.45, 0.65
BEYOND_A_SPLINE = 0.08, 0.16
FEW = 0.32, 0.22
GAP = 2.0, 3.2
# The kept rows are straight along the suspect direction if a cubic gains them less than this.
BEND = 14.0
# A move of fewer deviations than this is not worth a warning.
LEAST_MOVE = 0.04
# A bend is worth one from this move, if the scan's statistic is so many times what chance reaches.
LARGE_MOVE, PLAIN = 0.25, 1.5


def without_regions(
    sample: Sample, fit: Solution, near: Floats, reach: Reach, screens: Screens, *, is_forced: bool
) -> tuple[Solution, Screens]:
    """Screen one suspect region after another, and then weigh the evidence against them all."""
    rows, frame = sample.rows, _frame(sample, reach)
    chance, regions = CHANCE + len(frame), list[Region]()
    first = misfit = Misfit.of(rows.screened(near), fit)
    cautious, screen, strongest = fit, near, 0.0
    # Labels point less clearly, so a faint lead is worth sharpening.
    promising = chance * (0.55 if sample.is_binary else 0.7)
    for _ in range(MAX_REGIONS):
        leads = np.vstack([cautious.coef, reach.leads @ frame[:, :-1]])
        region, statistic = worst_region(rows.design, frame, leads, misfit, promising)
        narrower = screen * region.weight(rows.design)
        is_wanted = statistic > chance or (is_forced and not regions)
        if not is_wanted or 2 * rows.weight @ narrower < rows.weight @ near:
            break
        regions.append(region)
        strongest = max(strongest, statistic)
        cautious, screen = sample.solve(cautious, narrower), narrower
        misfit = Misfit.of(rows.screened(screen), cautious)
    if not regions:
        return fit, screens
    caution = 1.0
    if not is_forced:
        move = float(np.sqrt(sample.objection(cautious, fit, near) / (rows.weight @ near)))
        needed = chance * max(move / USUAL_MOVE, 1) ** 2
        caution = _caution(sample, regions, cautious, first, misfit, needed)
        if caution * move < LEAST_MOVE:
            is_large = move > LARGE_MOVE and strongest > PLAIN * chance
            return fit, replace(screens, spared=Spared(regions[0], move) if is_large else None)
    screens = replace(screens, regions=tuple(regions), caution=caution, is_cautious=True)
    return sample.solve(cautious, screens.weight(sample.columns)), screens


def _frame(sample: Sample, reach: Reach) -> Floats:
    """The map from ``[design, 1]`` to the ``reach``'s whitened points."""
    basis = sample.survey.basis
    to_columns = np.linalg.inv(basis.whitener[:, basis.kept])[sample.numeric[basis.kept]]
    return reach.transform @ np.column_stack([to_columns, -reach.mean])


def _caution(
    sample: Sample,
    regions: list[Region],
    fit: Solution,
    before: Misfit,
    after: Misfit,
    chance: float,
) -> float:
    """From the misfit ``before`` the regions were screened, and ``after``."""
    design, terms = sample.rows.design, smooth_terms(sample, fit)
    position = robust_z(regions[0].position(design), before.weight)
    powers = position.clip(-3, 3) ** np.arange(2, 4)[:, None]
    statistic, df = added_terms(design, terms, after)
    lack_of_fit = max(
        statistic / (df + 2 * np.sqrt(df) + TINY), added_terms(design, powers, after)[0] / BEND, 1
    )
    members = np.vstack([region.members(design) for region in regions])
    whole = added_terms(design, members, before)[0]
    unexplained = added_terms(np.vstack([design, terms]), members, before)[0]
    unit = chance * lack_of_fit**2 / sample.worth
    share = 1 - after.weight.sum() / before.weight.sum()
    # A bend takes a good part of the rows with it, and smooth terms explain most of it.
    unlike_a_bend = max(grade(unexplained / (whole + TINY), UNEXPLAINED_SHARE), grade(share, FEW))
    abrupt = grade(unexplained / unit, EVIDENCE) * unlike_a_bend
    if abrupt:
        curved = with_nearest_spline(sample, design, position, before.weight)
        abrupt *= grade(added_terms(curved, members, before)[0] / whole, BEYOND_A_SPLINE)
    apart = grade(whole / (1.5 * unit * lack_of_fit), EVIDENCE)
    if apart > abrupt:
        discrete = discrete_columns(sample.columns, sample.survey.grouping)
        # Coarse responses have lumpy residuals of their own.
        residuals = fit.residuals(sample.rows) * (not is_coarse(sample.rows, sample.family))
        gap = roughness(design, position, residuals, before.weight, discrete)
        apart *= grade(gap * np.sqrt(sample.worth), GAP)
    return max(abrupt, apart)
