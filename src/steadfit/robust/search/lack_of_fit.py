"""Whether the rows that a fit keeps are straight: a robust score (Lagrange multiplier) test."""

import numpy as np

from steadfit.core.order_statistics import NORMAL_MAD, robust_z
from steadfit.core.solving import bisquare
from steadfit.core.solving.linear_algebra import gram, inverse_root
from steadfit.core.solving.quick_designs import rewhitened
from steadfit.robust.regression import Fit, Regression
from steadfit.robust.sample import Survey


def score_test(survey: Survey, regression: Regression, fit: Fit) -> tuple[float, int]:
    """A chi-squared statistic for added terms, and its degrees of freedom.

    The terms are the squares of each numeric column and of the fitted value, and each column's
    product with the fitted value. The variance is a sandwich, which allows for unequal noise.
    """
    sample, residuals = survey.sample, regression.standardized(fit)
    weight = regression.weight * bisquare.weights(residuals / regression.cutoff)
    is_numeric = survey.basis.kept & ~survey.grouping & (np.ptp(survey.columns, axis=1) > 0)
    columns = (survey.columns[is_numeric] * NORMAL_MAD).clip(-3, 3)
    fitted = robust_z(fit.coef @ sample.design, regression.weight).clip(-3, 3)
    terms = np.vstack([columns**2, columns * fitted, fitted**2])
    precision = weight / regression.stretch**2
    white = rewhitened(sample.design, precision)[0]
    if isinstance(white, np.ndarray):
        terms -= (terms * precision) @ white.T @ white
    else:
        terms -= np.array([white @ (term * precision) for term in terms]) @ white
    terms /= regression.stretch
    scores = weight * residuals
    root = inverse_root(gram(terms, scores**2 / sample.weight), cutoff=1e-9)
    return float(np.square(root @ (terms @ scores)).sum()), max(len(root), 1)
