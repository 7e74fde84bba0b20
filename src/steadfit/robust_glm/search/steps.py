"""The steps of the search, in order. docs/glm.md explains them."""

import numpy as np

from steadfit.core.arrays import Floats
from steadfit.robust.search.choice import grade
from steadfit.robust.search.steps import Caution
from steadfit.robust_glm.equations import Solution
from steadfit.robust_glm.sample import Sample
from steadfit.robust_glm.search.challenge import with_far_rows
from steadfit.robust_glm.search.choice import without_regions
from steadfit.robust_glm.search.far import learn_reach
from steadfit.robust_glm.search.screens import Screens
from steadfit.robust_glm.search.start import first_fit

# The narrowest and the widest window, in deviations.
TIGHT, WIDE = 1.8, 3.2
# The values at which each grade for the tight window is 0, and 1. The first is in deviations.
PULL = 0.04, 0.12
LOST_SHARE = 0.45, 0.35
# Unless the tight window loses this share more than the law expects, nothing pulls the wide one.
LEAST_EXCESS = 0.005


def search(sample: Sample, caution: Caution) -> tuple[Solution, Screens]:
    """Fit the rows near the bulk, let in the far ones that agree, and screen suspect regions."""
    reach = learn_reach(sample.columns, sample.numeric, sample.rows.weight)
    # What the near rows leave open, such as a rare group's level, the others still settle.
    near = np.maximum(reach.weight(sample.columns), 1e-9) * np.square(sample.scoring.bulk)
    fit, screens = with_far_rows(sample, _on_near_rows(sample, near, caution), near, reach, caution)
    if caution == "never":
        return fit, screens
    return without_regions(sample, fit, near, reach, screens, is_forced=caution == "always")


def _on_near_rows(sample: Sample, near: Floats, caution: Caution) -> Solution:
    """A wide window is nearly maximum likelihood, and mildly wrong responses can pull it.

    So the window closes as far as the wide fit parts from the tight one by more than chance. It
    stays open if the tight one loses more than a minority: then the law is wrong, not the rows.
    """
    rows = sample.rows.screened(near)
    start = first_fit(sample, near)
    if sample.is_binary and caution != "always":  # No label is mildly wrong.
        return sample.solve(start.with_width(WIDE), near)
    tight, total, _ = sample.scoring.solve(start.with_width(TIGHT), near, sample.tolerance, 10)
    if caution == "always":
        return tight
    if total.lost[0] < LEAST_EXCESS * total.lost[1]:
        return tight.with_width(WIDE)
    wide, n_rows = sample.solve(tight.with_width(WIDE), near, max_steps=10), rows.weight.sum()
    pull = np.sqrt(max(sample.objection(wide, tight, near) - len(wide.coef), 0) / n_rows)
    if pull <= PULL[0]:
        return wide
    # Zeros beyond what the law allows are often real, so they count twice.
    lost = (rows.weight * (1 + (rows.y == 0))) @ (1 - tight.weights(rows)) / n_rows
    tightness = grade(pull, PULL) * grade(lost, LOST_SHARE)
    if not tightness:
        return wide
    return sample.solve(tight.with_width(WIDE + tightness * (TIGHT - WIDE)), near)
