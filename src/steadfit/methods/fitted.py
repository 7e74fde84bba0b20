"""What every method hands to the rest of an analysis."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Protocol

import numpy as np

from steadfit.core.arrays import TINY, Floats, Mask
from steadfit.core.blocks import Block, Riding, RowBlocks
from steadfit.core.order_statistics import quantile
from steadfit.design.batches import Batch
from steadfit.design.matrix import Design
from steadfit.design.pieces import Leaders
from steadfit.inference.sandwich import Inference
from steadfit.model.curve import Curve
from steadfit.model.predictor import Predictor
from steadfit.model.residuals import ResidualRule, Scaled

MOST_ROWS_SHOWN = 25
# Residuals below this share of a typical response are rounding.
ROUNDING = 1e-9


@dataclass(frozen=True)
class Verdicts:
    """On some rows. ``columns`` are the method's own.

    With cells, ``mending`` has the wrong ones, the features as mended, and each row's precision.
    """

    fitted: Floats
    std_residual: Floats
    weight: Floats
    is_outlier: Mask
    columns: Mapping[str, Any] = field(default_factory=dict)
    mending: tuple[Mask, Floats, Floats] | None = None


class Judge(Protocol):
    """Of the rows that were fitted."""

    def misfit(self, batch: Batch) -> Floats:
        """Above 0 just for a flagged row, and the higher, the worse."""

    def verdicts(self, batch: Batch) -> Verdicts: ...


def given(estimator: Any) -> Callable[[], Any]:
    return partial(_itself, estimator)


def _itself(value: Any) -> Any:
    return value


def ranked(misfit: Floats, is_outlier: Mask) -> Floats:
    return np.where(is_outlier, np.fmax(np.abs(misfit), TINY), 0)


@dataclass(frozen=True)
class Flagged:
    count: int
    worst: Leaders

    @classmethod
    def riding(cls, source: RowBlocks, judge: Judge) -> "Riding[Flagged]":
        """The ``source`` gives batches."""
        return Riding(source, partial(cls._among, judge), cls._plus)

    @classmethod
    def _among(cls, judge: Judge, batch: Block) -> "Flagged":
        assert isinstance(batch, Batch)
        misfit = judge.misfit(batch)
        return cls(
            int(np.count_nonzero(misfit)), Leaders.among(batch.cells, misfit, MOST_ROWS_SHOWN)
        )

    def _plus(self, other: "Flagged") -> "Flagged":
        return Flagged(self.count + other.count, self.worst.plus(other.worst))


@dataclass(frozen=True)
class Baseline:
    """The usual fit of the same model: its ``name`` is "least_squares" or "maximum_likelihood"."""

    name: str
    predictor: Predictor
    rmse: float | None = None

    @property
    def label(self) -> str:
        return self.name.replace("_", " ")


@dataclass(frozen=True)
class Fit:
    """A method's fit of a ``design``. ``scale`` is None for counts and classes.

    ``details`` are the method's own figures, as JSON values, and ``remarks`` say them in words.
    The ``rule`` can judge new rows. A cautious fit has the ``efficient`` one beside it.
    """

    design: Design
    make_estimator: Callable[[], Any]
    title: str
    predictor: Predictor
    scale: float | None
    rule: ResidualRule
    flag_rule: str
    judge: Judge
    flagged: Flagged
    baseline: Baseline | None
    details: dict[str, Any]
    remarks: list[str]
    inference: Inference | None = None
    efficient: Curve | None = None

    @cached_property
    def estimator(self) -> Any:
        """The scikit-learn one, or None."""
        return self.make_estimator()

    @property
    def curve(self) -> Curve:
        return self.predictor.curve

    def adding(self, remarks: list[str], **details: Any) -> "Fit":
        return replace(self, remarks=self.remarks + remarks, details=self.details | details)


def scaled_rule(design: Design, scale: float) -> Scaled:
    if scale:
        return Scaled(float(scale), 0.0)
    rows, weight = design.sample
    return Scaled(0.0, ROUNDING * quantile(np.abs(rows.y), weight))


def without_cells(batch: Block) -> Block:
    assert isinstance(batch, Batch)
    return batch.block
