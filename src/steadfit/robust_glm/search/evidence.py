"""Whether rows that disagree with a fit are a second population, or the model merely bends.

A real model is always a little wrong, and then some region would always like an intercept of its
own. So smooth terms get the first chance to explain it. These tests are score tests, on `Misfit`.
"""

import numpy as np

from steadfit.core.arrays import TINY, Floats
from steadfit.core.order_statistics import NORMAL_MAD, robust_z
from steadfit.core.solving.linear_algebra import gram, inverse_root
from steadfit.diagnostics.splines import with_spline
from steadfit.robust_glm.equations import Solution
from steadfit.robust_glm.sample import Sample
from steadfit.robust_glm.search.regions import Misfit

N_KNOTS = 5


def smooth_terms(sample: Sample, fit: Solution) -> Floats:
    """Squares of the numeric columns, and each column's product with the linear predictor."""
    bounded = (sample.columns * NORMAL_MAD).clip(-3.5, 3.5)
    fitted = robust_z(fit.coef @ sample.rows.design, sample.rows.weight).clip(-3, 3)
    return np.vstack([np.square(bounded[sample.numeric]), bounded * fitted])


def with_nearest_spline(sample: Sample, design: Floats, position: Floats, weight: Floats) -> Floats:
    """With a spline in the column that is most like ``position``: real bends follow a column."""
    columns = sample.columns[sample.numeric].clip(-6, 6)
    if not len(columns):
        return design
    columns -= (columns @ weight)[:, None] / weight.sum()
    likeness = np.abs(columns @ (weight * position)) / np.sqrt(np.square(columns) @ weight + TINY)
    return np.asarray(with_spline(design, columns[likeness.argmax()], weight, N_KNOTS))


def added_terms(design: Floats, terms: Floats, misfit: Misfit) -> tuple[float, int]:
    """The chi-squared statistic for adding ``terms`` to ``design``, and its degrees of freedom."""
    white = inverse_root(gram(design, misfit.variance), cutoff=1e-11) @ design
    rest = terms - (terms * misfit.variance) @ white.T @ white
    # In part a sandwich, so that a few rows with next to no variance cannot decide the test.
    variance = 0.8 * misfit.variance + 0.2 * np.square(misfit.score) / (misfit.weight + TINY)
    floor = 1e-9 * (np.square(terms) @ variance).max(initial=0) + TINY
    values, vectors = np.linalg.eigh(gram(rest, variance))
    is_seen = values > floor
    scores = vectors[:, is_seen].T @ (rest @ misfit.score)
    return float(np.square(scores) @ (1 / values[is_seen])), int(is_seen.sum())
