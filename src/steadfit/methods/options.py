"""The options that a method is given, checked and read."""

from collections.abc import Collection, Mapping
from typing import Any

from steadfit.core.errors import InputError, listed
from steadfit.core.progress import Progress
from steadfit.design.matrix import Design
from steadfit.inference.scores import ErrorModel
from steadfit.methods.wording import warn

ERROR_OPTIONS = ("cluster", "hac", "weight_type")


def checked_options(
    method: str, options: Mapping[str, Any], accepted: Collection[str], where: str = ""
) -> dict[str, Any]:
    """The ``method`` may be the full name of its module."""
    method, accepted = method.rpartition(".")[2], sorted(set(accepted) - {"fit_intercept"})
    if "fit_intercept" in options:
        raise InputError("The formula says whether there is an intercept: 'y ~ 0 + x' has none.")
    if unknown := [name for name in options if name not in accepted]:
        raise InputError(
            f"The method {method!r} has no option {unknown[0]!r}{where}. "
            f"It has {listed(accepted, 20)}."
        )
    return dict(options)


def without(options: Mapping[str, Any], *names: str) -> dict[str, Any]:
    return {name: value for name, value in options.items() if name not in names}


def progress_of(options: Mapping[str, Any]) -> Progress:
    return Progress(bool(options.get("verbose")))


def error_model(design: Design, options: Mapping[str, Any]) -> ErrorModel:
    """Weights of no stated type draw a warning that says how they were read."""
    column, totals, stated = design.encoder.plan.weights, design.totals, options.get("weight_type")
    errors = ErrorModel(
        design.encoder.cluster, options.get("hac"), stated, totals.weights_are_whole
    )
    if column is None and stated is not None:
        raise InputError("weight_type says what the weights mean, and no column of them is named.")
    if column is not None and stated is None:
        taken = (
            f"are whole numbers, so they were taken to count repeats: {totals.weight:,.0f} "
            "observations"
            if totals.weights_are_whole
            else "are not all whole numbers, so standard errors take them for survey weights: each "
            "row is one observation"
        )
        warn(
            f"The weights in {column!r} {taken}. Say what they mean, with "
            f"{design.option('weight_type', 'frequency')}, 'survey', or 'precision' for inverse "
            "variances."
        )
    return errors
