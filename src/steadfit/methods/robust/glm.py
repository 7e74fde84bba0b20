"""The default method with a family: yes/no outcomes, counts and costs."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from steadfit.core.arrays import Floats
from steadfit.core.blocks import Mapped
from steadfit.core.errors import InputError, listed
from steadfit.core.progress import Progress
from steadfit.core.validation import check_seed
from steadfit.design.batches import Batch
from steadfit.design.matrix import Design
from steadfit.formula.expressions import Column
from steadfit.methods import DEFAULT_METHOD, baseline
from steadfit.methods.fitted import Baseline, Fit, Flagged, Verdicts, given, ranked, without_cells
from steadfit.methods.options import (
    ERROR_OPTIONS,
    checked_options,
    error_model,
    progress_of,
    without,
)
from steadfit.methods.responses import check_response, within_range
from steadfit.methods.wording import inference_remarks, kind_remarks, log_odds_remark, warn
from steadfit.model.curve import Curve
from steadfit.model.predictor import Predictor
from steadfit.model.residuals import impossible
from steadfit.model.terms import term_members
from steadfit.robust.sample import sample_size
from steadfit.robust.weights import read_weights
from steadfit.robust_glm.estimator import RobustGLM
from steadfit.robust_glm.fit import GLMFit, maximum_likelihood
from steadfit.robust_glm.laws import FAMILIES
from steadfit.robust_glm.scores import infer

TITLES = {
    "binomial": "logistic",
    "poisson": "Poisson",
    "gamma": "gamma",
    "negative_binomial": "negative binomial",
}


@dataclass(frozen=True)
class _Judge:
    fit: GLMFit
    curve: Curve

    def misfit(self, batch: Batch) -> Floats:
        eta, judge = self.curve.linear_predictor(batch.X, batch.offset), self.fit.judge
        misfit, rows = np.zeros(len(eta)), judge.flags(batch.y, eta, batch.trials)
        trials = None if batch.trials is None else batch.trials[rows]
        misfit[rows] = judge.residuals(batch.y[rows], eta[rows], trials)
        return ranked(misfit, rows)

    def verdicts(self, batch: Batch) -> Verdicts:
        eta, judge = self.curve.linear_predictor(batch.X, batch.offset), self.fit.judge
        return Verdicts(
            self.curve.mean(eta),
            judge.residuals(batch.y, eta, batch.trials),
            self.fit.verdicts(batch.block)[0],
            judge.flags(batch.y, eta, batch.trials),
        )


def fit(design: Design, options: Mapping[str, Any]) -> Fit:
    name, encoding, progress = options["family"], design.encoding, progress_of(options)
    if not isinstance(name, str) or name not in FAMILIES:
        raise InputError(f"family must be one of {listed(['gaussian', *FAMILIES])}; got {name!r}.")
    if encoding.absorbed:
        term = encoding.effect_as_term
        raise InputError(f"A family cannot absorb effects. Write {term} among the terms.")
    model = RobustGLM(fit_intercept=encoding.has_intercept)
    accepted = [*model.get_params(), *ERROR_OPTIONS]
    checked_options(DEFAULT_METHOD, options, accepted, f" for the family {name!r}")
    model.set_params(**without(options, *ERROR_OPTIONS))
    design = _checked(design, name)
    if _weights_are_trials(design, name, options.get("weight_type")):
        design, options = _with_weights_as_trials(design), without(options, "weight_type")
    errors = error_model(design, options)
    width = len(model._expect_columns(encoding.names)) + 1

    size, seed = sample_size(width - 1), check_seed(model.random_state)
    blocks = design.blocks(width, progress)
    reading, blocks, drawn = read_weights(
        blocks, errors.weight_type, design.drawn(size), size=size, seed=seed
    )
    fitted = model._fit_blocks(blocks, 1e-14, drawn)
    curve = Curve(fitted.polynomial, FAMILIES[name].link.name)
    judge = _Judge(fitted.without_rows, curve)
    flagged = Flagged.riding(design.blocks(width, progress, with_cells=True), judge)
    terms = list(term_members(encoding, curve.polynomial.monomials).values())
    source = Mapped(Mapped(flagged, without_cells), reading.counts)
    inference = infer(source, fitted, terms, errors=errors)
    warn(*(inference.warnings if inference else ()))
    usual = maximum_likelihood(blocks, fitted)
    if fitted.converged and not usual.converged:
        warn("Maximum likelihood did not converge, so the estimates set beside the fit are rough.")
    beside = Predictor(encoding, Curve(usual.polynomial, curve.link))
    curve = replace(curve, uncertainty=inference.uncertainty if inference else None)
    return Fit(
        design,
        given(model),
        f"Robust {TITLES[name]} fit",
        Predictor(encoding, curve, baseline.relations_in(fitted.survey)),
        None,
        fitted.judge,
        fitted.judge.rule,
        judge,
        flagged.result("Worst rows"),
        Baseline("maximum_likelihood", beside),
        {
            "fit_kind": fitted.kind,
            "family": name,
            "dispersion": fitted.dispersion,
            "classes": design.response.classes and list(design.response.classes),
        },
        _remarks(design, fitted, name) + inference_remarks(inference),
        inference,
    )


def _checked(design: Design, name: str) -> Design:
    """Each pass over a table in parts checks the response again, since none is sure to be first."""
    family, classes = FAMILIES[name], design.response.classes
    if name == "binomial" and classes is not None and len(classes) != 2:
        raise InputError(
            f"The family 'binomial' needs two classes, and {design.target!r} has {len(classes):,}: "
            f"{listed(list(map(repr, classes)))}."
        )
    check_response(design, family)
    if design.parts.is_held:
        return design
    design = design.map(partial(within_range, design.target, family, design.is_file))
    sample = design.sample[0]
    if impossible(family, sample.y, sample.trials).any():  # Then a pass names the first such row.
        design.blocks(1, Progress()).summarize("Checking", lambda _: 0, max)
    return design


def _weights_are_trials(design: Design, name: str, weight_type: object) -> bool:
    """As in R, where a share of successes has its number of trials for a weight."""
    is_binomial = name == "binomial" and design.response.trials is None
    if weight_type == "precision" and not is_binomial:
        raise InputError(
            f"The family {name!r} takes no precision weights. For an exposure, fit the total and "
            "write offset(log(exposure))."
        )
    if design.encoder.plan.weights is None or not is_binomial:
        return False
    has_shares = bool((design.sample[0].y % 1).any())
    return weight_type == "precision" or (weight_type is None and has_shares)


def _with_weights_as_trials(design: Design) -> Design:
    encoder, column = design.encoder, str(design.encoder.plan.weights)
    if not design.parts.is_held:
        raise InputError(
            f"For a table in parts, give the trials in {column!r} as cbind(successes, failures)."
        )
    warn(f"The weights in {column!r} were taken for the numbers of trials.")
    inputs = {**encoder.response.inputs, column: "number"}
    response = replace(encoder.response, inputs=inputs, trials=Column(column))
    encoder = replace(encoder, response=response, plan=replace(encoder.plan, weights=None))

    def moved(rows: Batch) -> Batch:
        return replace(
            rows, weight=np.sign(rows.weight), trials=np.where(rows.weight, rows.weight, 1)
        )

    return replace(design.map(moved), encoder=encoder)


def _remarks(design: Design, fitted: GLMFit, name: str) -> list[str]:
    remarks = kind_remarks(fitted.kind, "maximum likelihood")
    if name != "binomial":
        remarks.append("The coefficients are for the logarithm of the mean.")
    else:
        remarks.append(log_odds_remark(design.response.classes))
    dispersion = f"Dispersion: {fitted.dispersion:.4g}"
    if name == "negative_binomial":
        remarks.append(f"{dispersion}, the alpha of variance = mean + alpha * mean^2.")
    elif name == "gamma":
        remarks.append(f"{dispersion}, the variance over the squared mean.")
    elif name == "poisson" or design.response.trials is not None:
        verdict = "The counts are overdispersed, and the" if fitted.is_overdispersed else "The"
        remarks.append(
            f"{dispersion}, where 1 is what the family assumes. {verdict} standard errors allow "
            "for it."
        )
    return remarks
