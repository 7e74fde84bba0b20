"""The default method for a measurement, with no absorbed effects."""

import operator
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from steadfit.core.arrays import Floats, Indices
from steadfit.core.blocks import Block, Mapped, Riding, RowBlocks, less_offset
from steadfit.core.errors import counted, listed
from steadfit.core.solving import least_squares
from steadfit.core.validation import check_clip
from steadfit.design.batches import Batch
from steadfit.design.matrix import Design
from steadfit.diagnostics.cells.filter import CellFilter
from steadfit.formula.encoding import Encoding
from steadfit.formula.expressions import Column, vector
from steadfit.inference.sandwich import infer
from steadfit.methods import DEFAULT_METHOD, SPARSE_METHOD, baseline
from steadfit.methods.fitted import Fit, Flagged, Verdicts, ranked, scaled_rule, without_cells
from steadfit.methods.options import (
    ERROR_OPTIONS,
    checked_options,
    error_model,
    progress_of,
    without,
)
from steadfit.methods.wording import OWN_SCALES, inference_remarks, kind_remarks, warn
from steadfit.model.curve import Curve
from steadfit.model.predictor import Predictor
from steadfit.model.residuals import Scaled
from steadfit.model.suggestions import spline_features, wrong_columns
from steadfit.model.terms import term_members
from steadfit.robust.explanation import Explanation, Vocabulary
from steadfit.robust.fit import RobustFit
from steadfit.robust.sample import sample_size
from steadfit.robust.settings import Settings


@dataclass(frozen=True)
class _Judge:
    fit: RobustFit
    curve: Curve
    rule: Scaled

    def misfit(self, batch: Batch) -> Floats:
        rows, precision = self.fit.rows(less_offset(batch.block))
        return ranked(self.fit.misfit(rows, precision), self.fit.is_outlier(rows, precision))

    def verdicts(self, batch: Batch) -> Verdicts:
        block, mending, precision = less_offset(batch.block), None, np.ones(1)
        if self.fit.cells is not None:
            _, mended, precision = mending = self.fit.cells.inspect(block.X, block.y)
            block = replace(block, X=np.where(precision[:, None] > 0, mended, block.X))
        fit = replace(self.fit, cells=None)
        rows, eta = fit.rows(block)[0], self.curve.linear_predictor(block.X, batch.offset)
        is_outlier = fit.is_outlier(rows, precision)
        with np.errstate(over="ignore"):
            misfit = (batch.y - eta) / fit.noise_factor(rows, precision)
        std_residual = self.rule.standardized(misfit, is_outlier)
        weight = fit.weigh(rows) * precision
        return Verdicts(self.curve.mean(eta), std_residual, weight, is_outlier, mending=mending)


def fit(design: Design, options: Mapping[str, Any]) -> Fit:
    """Least squares and the search for the worst rows share the standard errors' first pass."""
    encoding, progress = design.encoding, progress_of(options)
    ours = ("family", *ERROR_OPTIONS)
    checked_options(DEFAULT_METHOD, options, [*vars(Settings()), *ours])
    settings = Settings(fit_intercept=encoding.has_intercept, **without(options, *ours))
    powers, errors = settings.powers(len(encoding.names)), error_model(design, options)
    width, drawn = len(powers) + 1, design.drawn(sample_size(len(powers)))
    blocks = design.less_offset(design.blocks(width, progress))
    fitted = settings.fit(
        blocks,
        encoding.names,
        powers,
        drawn=drawn and replace(drawn, rows=less_offset(drawn.rows)),
        unchecked=spline_features(encoding),
        weight_type=errors.weight_type,
    )

    basis = fitted.survey.basis
    rule = scaled_rule(design, fitted.scale * basis.standardizer.y_unit)
    curve = Curve(fitted.polynomial, "identity", check_clip(settings.clip))
    judge = _Judge(fitted.without_rows, curve, rule)
    flagged = Flagged.riding(design.blocks(width, progress, with_cells=True), judge)
    source = Riding(
        design.less_offset(Mapped(flagged, without_cells)),
        *least_squares.triangle_pass(basis),
    )
    terms = list(term_members(encoding, curve.polynomial.monomials).values())
    inference = infer(source, fitted, terms, errors=errors)
    warn(*(inference.warnings if inference else ()))
    curve = replace(curve, uncertainty=inference.uncertainty if inference else None)
    precision = design.encoder.plan.weights if errors.weight_type == "precision" else None
    is_unequal = bool(fitted.noise.terms or precision) and fitted.scale > 0
    efficient = Curve(fitted.without_caution.polynomial) if fitted.efficient else None
    result = Fit(
        design,
        partial(_estimator, settings, encoding.names, judge.fit, blocks),
        "Robust fit",
        Predictor(encoding, curve, baseline.relations_in(fitted.survey), precision=precision),
        rule.scale,
        rule,
        OWN_SCALES if is_unequal else rule.rule,
        judge,
        baseline=baseline.from_triangle(design, source.result("Least squares"), basis),
        flagged=flagged.result("Worst rows"),
        details={"fit_kind": fitted.kind},
        remarks=kind_remarks(fitted.kind) + inference_remarks(inference),
        inference=inference,
        efficient=efficient,
    )
    if fitted.cells is not None:
        result = _with_wrong_cells(result, fitted.cells, source)
    if 2 * len(powers) > design.totals.n_rows > 20:
        method = design.option("method", SPARSE_METHOD)
        result = result.adding([f"There are few rows for so many columns. {method} selects some."])
    return _explained(result, fitted, int(settings.degree))


def _estimator(settings: Settings, names: list[str], fitted: RobustFit, blocks: RowBlocks) -> Any:
    from steadfit.robust.estimator import RobustRegressor

    model = RobustRegressor(**vars(settings))
    model._adopt(fitted, model._expect_columns(names), blocks)
    return model


def _explained(result: Fit, fitted: RobustFit, degree: int) -> Fit:
    """With remarks and warnings in the table's own columns, from a sample of the rows."""
    design = result.design
    (rows, weight), encoding = design.sample, design.encoding
    if encoding.is_plain:
        columns = dict(zip(encoding.names, rows.X.T, strict=True))
    else:
        columns = {name: vector(Column(name), rows.cells.table) for name in encoding.numeric_inputs}
    for name, kind in encoding.inputs.items():
        if kind == "category":
            columns[name] = rows.cells.table[name].to_numpy(object)
    uses = Counter(names[0] for names in encoding.sources if len(names) == 1)
    n_terms = {name: count * degree for name, count in uses.items()}
    words = Vocabulary(columns, encoding.names, design.target, n_terms, has_formula=True)
    explanation = Explanation(fitted, replace(less_offset(rows.block), weight=weight), words)
    warn(*explanation.warnings())
    return result.adding(
        list(explanation.remarks()),
        term_to_try=explanation.term_to_try,
        is_skewed=explanation.skew is not None,
    )


def _with_wrong_cells(result: Fit, cells: CellFilter, source: RowBlocks) -> Fit:
    encoding = result.design.encoding
    tally = partial(_wrong_cells, encoding, cells)
    n_lost, *tallies = source.summarize("Counting wrong cells", tally, operator.add).tolist()
    counts = dict(zip(encoding.numeric_inputs, tallies, strict=True))
    places = [f"{count:,} in {name!r}" for name, count in counts.items() if count]
    lost = f" Other terms are computed from them in {counted(n_lost, 'row')}, which got no weight."
    remark = (
        f"Cells that look wrong were replaced: {listed(places)}.{lost * bool(n_lost)} The table of "
        "rows (--rows) has the suggested values."
    )
    return result.adding([remark if places else "No single cell looks wrong."], wrong_cells=counts)


def _wrong_cells(encoding: Encoding, cells: CellFilter, block: Block) -> Indices:
    """The rows that could not be mended, and then each numeric column's wrong cells."""
    wrong, _, precision = cells.inspect(block.X, block.y)
    return np.sum([precision == 0, *wrong_columns(encoding, wrong).values()], axis=1)
