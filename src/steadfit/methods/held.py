"""The fit of an estimator that took the whole table in memory, and judged its rows."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from steadfit.core.arrays import Floats
from steadfit.core.progress import Progress
from steadfit.design.batches import Batch
from steadfit.design.matrix import Design
from steadfit.methods.baseline import least_squares_and_relations
from steadfit.methods.fitted import Fit, Flagged, Verdicts, given, ranked
from steadfit.model.curve import Curve
from steadfit.model.predictor import Predictor
from steadfit.model.residuals import ResidualRule, Scaled


@dataclass(frozen=True)
class HeldJudge:
    """The verdicts on a whole table in memory, whose rows have this ``order``."""

    order: np.ndarray
    whole: Verdicts

    def misfit(self, batch: Batch) -> Floats:
        rows = self.order.searchsorted(batch.cells.order)
        return ranked(self.whole.std_residual[rows], self.whole.is_outlier[rows])

    def verdicts(self, batch: Batch) -> Verdicts:
        whole, rows = self.whole, self.order.searchsorted(batch.cells.order)
        arrays = (whole.fitted, whole.std_residual, whole.weight)
        own = {name: values[rows] for name, values in whole.columns.items()}
        fitted, std_residual, weight = (one[rows] for one in arrays)
        return Verdicts(fitted, std_residual, weight, whole.is_outlier[rows], own)


def named_features(design: Design) -> pd.DataFrame:
    """So that an estimator's warnings can name columns."""
    return pd.DataFrame(design.whole.X, columns=design.encoding.names, copy=False)


def support(design: Design, coef: Floats) -> list[str]:
    return [design.encoding.names[place] for place in np.flatnonzero(coef)]


def held_fit(
    design: Design,
    estimator: Any,
    title: str,
    curve: Curve,
    rule: ResidualRule,
    progress: Progress,
    **known: Any,
) -> Fit:
    """For an estimator that took the whole table. ``known`` are the `Verdicts` that it gave."""
    whole = design.whole
    eta = curve.linear_predictor(whole.X, whole.offset)
    is_outlier = known.pop("is_outlier") if "is_outlier" in known else rule.flags(whole.y, eta)
    std_residual: Floats = rule.residuals(whole.y, eta)
    if isinstance(rule, Scaled):
        std_residual = rule.standardized(whole.y - eta, is_outlier)
    verdicts = Verdicts(curve.mean(eta), std_residual, np.ones(len(eta)), is_outlier)
    judge = HeldJudge(whole.cells.order, replace(verdicts, **known))
    baseline, relations = least_squares_and_relations(design, curve, progress)
    return Fit(
        design,
        given(estimator),
        title,
        Predictor(design.encoding, curve, relations),
        rule.scale if isinstance(rule, Scaled) else None,
        rule,
        rule.rule,
        judge,
        held_flagged(design, judge),
        baseline,
        {},
        [],
    )


def held_flagged(design: Design, judge: HeldJudge) -> Flagged:
    return Flagged.riding(design.blocks(1, Progress(), with_cells=True), judge).result("Worst rows")
