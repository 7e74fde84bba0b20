"""The default estimator, with standard errors."""

import operator
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from steadfit.core.arrays import Floats, Indices
from steadfit.core.blocks import Block, RowBlocks
from steadfit.core.errors import counted, listed
from steadfit.core.progress import Progress
from steadfit.core.validation import check_clip
from steadfit.design.matrix import Design
from steadfit.diagnostics.cells.filter import CellFilter
from steadfit.formula.encoding import Encoding
from steadfit.inference.sandwich import infer
from steadfit.methods import fitted as outcome
from steadfit.methods.predictor import Curve
from steadfit.methods.suggestions import spline_features, wrong_columns
from steadfit.robust.estimator import RobustRegressor
from steadfit.robust.explanation import Explanation, Vocabulary
from steadfit.robust.fit import RobustFit

_KIND_REMARKS = {
    "trimmed": "This is least squares without the worst rows that contamination lets it drop.",
    "least squares": "This is least squares: no row could be set aside.",
}


def fit(design: Design, options: Mapping[str, Any]) -> outcome.Outcome:
    model = configured(design, options)
    fitted = model._fit(
        outcome.named_features(design), design.y, design.weight, spline_features(design.encoding)
    )
    source = outcome.row_blocks(design, len(model.powers_), Progress(bool(model.verbose)))
    return outcome_of(design, model, fitted, source)


def configured(design: Design, options: Mapping[str, Any]) -> RobustRegressor:
    outcome.require_numeric_response(design)
    model = RobustRegressor(fit_intercept=design.encoding.has_intercept)
    return model.set_params(**outcome.checked_options("robust", options, model.get_params()))


def outcome_of(
    design: Design, model: RobustRegressor, fitted: RobustFit, source: RowBlocks
) -> outcome.Outcome:
    """Two passes over the ``source`` give the standard errors."""
    totals, terms = design.totals, list(outcome.term_members(design, model.powers_).values())
    inference = infer(source, fitted.without_rows, terms, are_counts=totals.weights_are_counts)
    remarks = [_KIND_REMARKS[fitted.kind]] if fitted.kind in _KIND_REMARKS else []
    if inference is None:
        remarks.append("There are too few rows for standard errors.")
    elif design.weights_column is not None:
        remarks.append(
            f"The weights in {design.weights_column!r} are whole numbers, so standard errors take "
            f"them for counts: {totals.weight:,.0f} observations."
            if totals.weights_are_counts
            else f"The weights in {design.weights_column!r} are not all whole numbers, so standard "
            "errors take them as relative: each row is one observation."
        )
    details: dict[str, Any] = {"fit_kind": fitted.kind}
    if fitted.cells is not None:
        tally = partial(_wrong_cells, design.encoding, fitted.cells)
        n_lost, *counts = source.summarize("Counting wrong cells", tally, operator.add).tolist()
        details["wrong_cells"] = dict(zip(design.encoding.numeric_inputs, counts, strict=True))
        remarks.append(_cells_remark(details["wrong_cells"], n_lost))
    uncertainty = None if inference is None else inference.uncertainty
    return outcome.Outcome(
        model,
        "Robust fit",
        Curve(fitted.polynomial, "identity", check_clip(model.clip), uncertainty),
        model.scale_,
        model.weights_,
        model.outlier_mask_,
        "more than 2.5 of their own scales from the fit"
        if fitted.noise.terms and fitted.scale
        else outcome.residual_rule(model.scale_),
        details,
        remarks,
        inference=inference,
        fit=fitted,
    )


def explained(
    result: outcome.Outcome, design: Design, rows: Indices, weight: Floats
) -> tuple[outcome.Outcome, list[str]]:
    """With remarks in the table's own columns, and its warnings, from a sample of the ``rows``."""
    assert result.fit is not None
    encoding, table = design.encoding, design.table.iloc[rows]
    columns = {name: table[name].to_numpy(np.float64) for name in encoding.numeric_inputs}
    for name, kind in encoding.inputs.items():
        if kind == "category":
            columns[name] = table[name].to_numpy(object)
    uses = Counter(names[0] for names in encoding.sources if len(names) == 1)
    n_terms = {name: count * result.estimator.degree for name, count in uses.items()}
    words = Vocabulary(columns, encoding.names, design.target, n_terms, has_formula=True)
    explanation = Explanation(result.fit, Block(design.X[rows], design.y[rows], weight), words)
    details = {"term_to_try": explanation.term_to_try, "is_skewed": explanation.skew is not None}
    remarks = [*result.remarks, *explanation.remarks()]
    result = replace(result, remarks=remarks, details=result.details | details)
    return result, list(map(str, explanation.warnings()))


def _wrong_cells(encoding: Encoding, cells: CellFilter, block: Block) -> Indices:
    """The rows that could not be mended, and then each numeric column's wrong cells."""
    wrong, _, precision = cells.inspect(block.X, block.y)
    return np.sum([precision == 0, *wrong_columns(encoding, wrong).values()], axis=1)


def _cells_remark(counts: Mapping[str, int], n_lost: int) -> str:
    if not (found := [f"{count:,} in {name!r}" for name, count in counts.items() if count]):
        return "No single cell looks wrong."
    lost = f" Other terms are computed from them in {counted(n_lost, 'row')}, which got no weight."
    return (
        f"Cells that look wrong were replaced: {listed(found)}.{lost * bool(n_lost)} The table of "
        "rows (--rows) has the suggested values."
    )
