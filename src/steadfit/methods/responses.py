"""Whether the response suits the model, and which family would suit it better."""

import numpy as np

from steadfit.core.errors import InputError, backticked
from steadfit.design.batches import Batch
from steadfit.design.matrix import Design
from steadfit.glm.families import Family
from steadfit.methods import DEFAULT_METHOD, having
from steadfit.methods.fitted import Fit
from steadfit.methods.wording import warn
from steadfit.model.residuals import impossible
from steadfit.robust_glm.advice import suggest_family


def require_measurements(design: Design) -> None:
    advice = f" Use {design.option('family', 'binomial')} with the default method"
    if design.response.trials is not None:
        raise InputError(f"{design.target} counts successes and failures.{advice}.")
    if (classes := design.response.classes) is not None:
        able = (name for name in having("family") if name != DEFAULT_METHOD)
        others = "".join(f", or the method {name!r}" for name in able)
        advice = f"{advice} for two classes{others}." * (len(classes) == 2)
        raise InputError(
            f"The target {design.target!r} must be numeric, but it holds text.{advice}"
        )


def check_response(design: Design, family: Family) -> None:
    """Refuse the first of the rows in memory that the ``family`` does not allow."""
    if family.name != "binomial" and (design.response.classes or design.response.trials):
        holds = "holds text" if design.response.classes else "counts successes and failures"
        raise InputError(
            f"The family {family.name!r} needs numbers, but {design.target!r} {holds}."
        )
    if design.parts.is_held:
        within_range(design.target, family, design.is_file, design.whole)


def within_range(target: str, family: Family, is_file: bool, batch: Batch) -> Batch:
    if len(rows := np.flatnonzero(impossible(family, batch.y, batch.trials))):
        value, (label,) = batch.y[rows[0]], batch.cells.labels[rows[:1]].tolist()
        if batch.trials is not None and batch.trials[rows[0]] < 0:
            value = batch.trials[rows[0]]
        kind = "negative" if value < 0 else "zero" if value == 0 else "too large"
        advice = f" Write cbind(successes, failures), or I({backticked(target)} == {value:g})."
        is_code = family.name == "binomial" and kind == "too large" and batch.trials is None
        raise InputError(
            f"The family {family.name!r} needs {family.needs}, but {target!r} is {kind} in "
            f"{'data ' * is_file}row {label!r}: {value:g}.{advice * is_code}"
        )
    return batch


def with_advice(result: Fit) -> Fit:
    """A line through two values can be useless, so that draws a warning, and the rest a remark."""
    design = result.design
    rows, weight = design.sample
    shift = rows.offset
    if result.predictor.effects:
        shift = result.predictor.shift(rows.cells.table, shift)
    advice = suggest_family(rows.y, weight, result.curve.evaluate(rows.X, shift))
    if advice is None:
        return result
    text = f"{design.target!r} {advice.reason}. Try {design.option('family', advice.family)}."
    if advice.family != "binomial":
        return result.adding([text], family_to_try=advice.family)
    if not np.isin(rows.y, (0, 1)).all():
        text += f" Write the response as I({backticked(design.target)} == {rows.y.max():g})."
    warn(text)
    return result.adding([], family_to_try=advice.family)
