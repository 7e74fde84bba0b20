"""What the user should be told about a sum-of-squares fit."""

from collections.abc import Iterator

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from steadfit.core.errors import SteadfitWarning
from steadfit.sos.fit import Request, SoSFit
from steadfit.sos.hierarchy import LOOSE_GAP


def proof_caveats(fit: SoSFit, request: Request) -> Iterator[Warning]:
    """Warnings about the gap, and about which fits the lower bound concerns."""
    outcome, radius = fit.outcome, fit.problem.radius
    gap = f"the gap is {fit.gap:.1%}"
    if outcome.bound == 0:
        gap = "no lower bound could be verified, so the bound is 0 and the gap is 100%"
    if outcome.status == "time limit":
        yield ConvergenceWarning(
            f"The time limit was reached. The fit is the best found so far, and {gap}."
        )
    elif fit.gap > max(LOOSE_GAP, request.tol):
        if outcome.status == "too large":
            yield SteadfitWarning(
                f"The programs that might prove more are too large, and {gap}. The fit is the "
                f"best found, and one with less trimmed loss may exist. {_remedies(fit, request)}"
            )
        elif outcome.status == "stalled":
            yield ConvergenceWarning(
                f"The solver stopped before it converged. The fit is the best found, and {gap}. "
                f"{_remedies(fit, request)}"
            )
        else:
            yield SteadfitWarning(
                f"The relaxation of order {outcome.moments.order} is loose: {gap}. A fit with "
                f"less trimmed loss may exist. {_remedies(fit, request)}"
            )
    if not fit.plane.survey.basis.kept.all():
        yield SteadfitWarning(
            "The lower bound and the gap hold only among fits with the redundant columns at 0. If "
            "a column is just nearly redundant, a fit that uses it may have far less loss."
        )
    if np.linalg.norm(fit.coef) > 0.999 * radius:
        yield SteadfitWarning(
            f"The fit touches its norm bound, {radius:.4g}, so it and its lower bound concern only "
            "fits within that bound. A larger norm bound may give a better fit."
        )


def _remedies(fit: SoSFit, request: Request) -> str:
    is_skipped = fit.outcome.status == "too large"
    remedies = ["a higher order"] * (fit.outcome.moments.order < 6 and not is_skipped)
    if is_skipped and not request.is_patient:
        remedies.append("a time limit (within which any program that fits in memory is tried)")
    remedies += ["a smaller contamination", "fewer features"]
    if fit.problem.is_absolute:  # Its solver stalls if the noise is tiny beside the norm bound.
        remedies.append("squared loss")
    norm = float(np.linalg.norm(fit.coef))
    if fit.problem.radius > 1.5 * norm and not is_skipped:
        remedies.append(f"a norm bound a little above this fit's norm, {norm:.3g}")
    return f"It may tighten with {', '.join(remedies[:-1])} or {remedies[-1]}."
