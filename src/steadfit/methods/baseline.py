"""The relations among a design's columns, whichever method fitted it."""

from steadfit.core.polynomial import MAX_TERMS, monomial_powers
from steadfit.core.progress import Progress
from steadfit.design.matrix import Design
from steadfit.methods.fitted import Outcome, row_blocks
from steadfit.methods.relations import Relations
from steadfit.robust.sample import Model, take_survey


def relations_of(design: Design, outcome: Outcome) -> Relations | None:
    """None with no more rows than columns, since then nearly every new row would break one.

    Only the default method has found them already. For the others that takes a QR factorisation,
    which is spared a table of numbers alone: a penalised fit may have thousands of those.
    """
    if outcome.fit is not None:
        survey = outcome.fit.survey
    else:
        monomials, n_terms = outcome.curve.polynomial.monomials, len(outcome.curve.polynomial.coef)
        has_categories = "category" in design.encoding.inputs.values()
        if not has_categories or n_terms > min(MAX_TERMS, len(design.y) - 1):
            return None
        powers = monomial_powers(n_terms, 1) if monomials.is_linear else monomials.powers
        model = Model(powers, design.encoding.has_intercept, 1e-14)
        survey = take_survey(row_blocks(design, n_terms, Progress()), model, seed=0)
    if len(survey.basis.kept) >= survey.drawn.n_rows:
        return None
    return Relations.of(survey.basis, survey.drawn.rows.X)
