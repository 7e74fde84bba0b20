"""Least squares to set beside a fit, and the relations among the design's columns."""

import numpy as np

from steadfit.core.arrays import Floats
from steadfit.core.polynomial import MAX_TERMS, monomial_powers
from steadfit.core.progress import Progress
from steadfit.core.solving import least_squares
from steadfit.core.solving.basis import Basis
from steadfit.design.matrix import Design
from steadfit.methods.fitted import Baseline
from steadfit.model.curve import Curve
from steadfit.model.predictor import Predictor
from steadfit.model.relations import Relations
from steadfit.robust.sample import Model, Survey, take_survey


def from_triangle(design: Design, triangle: Floats, basis: Basis) -> Baseline:
    coef, length = least_squares.solve(triangle, basis)
    rmse = length / np.sqrt(design.totals.weight) * basis.standardizer.y_unit
    predictor = Predictor(design.encoding, Curve(basis.standardizer.polynomial(coef)))
    return Baseline("least_squares", predictor, float(rmse))


def relations_in(survey: Survey) -> Relations | None:
    """None with no more rows than columns, since then nearly every new row would break one."""
    if len(survey.basis.kept) >= survey.drawn.n_rows:
        return None
    return Relations.of(survey.basis, survey.drawn.rows.X)


def least_squares_and_relations(
    design: Design, curve: Curve, progress: Progress
) -> tuple[Baseline | None, Relations | None]:
    """For a method that has not surveyed the rows itself. A penalised fit may be too wide.

    Only categories are searched for relations: a table of numbers alone seldom has any.
    """
    monomials, n_terms = curve.polynomial.monomials, len(curve.polynomial.coef)
    is_linear = curve.link == "identity"
    has_categories = "category" in design.encoding.inputs.values()
    if n_terms > min(MAX_TERMS, design.totals.n_rows - 1) or not (is_linear or has_categories):
        return None, None
    powers = monomial_powers(n_terms, 1) if monomials.is_linear else monomials.powers
    source = design.less_offset(design.blocks(n_terms + 1, progress))
    survey = take_survey(source, Model(powers, design.encoding.has_intercept, 1e-14), seed=0)
    relations = relations_in(survey) if has_categories else None
    if not is_linear:
        return None, relations
    triangle = source.summarize("Least squares", *least_squares.triangle_pass(survey.basis))
    return from_triangle(design, triangle, survey.basis), relations
