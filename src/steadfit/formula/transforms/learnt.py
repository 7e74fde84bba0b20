"""What is learnt of a factor: named outputs, or categories that are yet to be coded."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from steadfit.core.arrays import Mask
from steadfit.core.errors import InputError
from steadfit.formula.expressions import Categories, Expression, outputs


@dataclass(frozen=True)
class Block:
    """An expression, and a name for each of its outputs."""

    expression: Expression
    names: Sequence[str]


@dataclass(frozen=True)
class Learnt:
    """A factor's ``full`` block. One whose outputs sum to 1 has a ``reduced`` block too."""

    full: Block
    reduced: Block | None = None

    @property
    def expression(self) -> Expression:
        return self.full.expression

    def has_value(self, table: pd.DataFrame) -> Mask:
        return np.asarray(np.isfinite(outputs(self.expression, table)).all(axis=0))


@dataclass(frozen=True)
class Treatment:
    """The usual dummies, against the ``baseline`` or else the first level."""

    baseline: str | None = None


@dataclass(frozen=True)
class Grouping:
    """A categorical factor. Its dummies are made only once their number is known to be sane."""

    name: str
    expression: Expression
    levels: tuple[str, ...]
    contrasts: Any

    def has_value(self, table: pd.DataFrame) -> Mask:
        return np.asarray(pd.notna(self.expression.evaluate(table)))

    def coded(self) -> Learnt:
        # A lone level keeps its dummy, so that the fit reports the column as redundant.
        return Learnt(self._block(reduced=False), self._block(reduced=len(self.levels) > 1))

    def _block(self, *, reduced: bool) -> Block:
        levels = list(self.levels)
        if isinstance(self.contrasts, Treatment):  # The common case need not wait for formulaic.
            baseline = self.contrasts.baseline or levels[0]
            is_kept = [not reduced or level != baseline for level in levels]
            names = [f"{self.name}[{'T.' * reduced}{one}]" for one in compress(levels, is_kept)]
            return Block(
                Categories(self.expression, self.levels, np.eye(len(levels))[is_kept]), names
            )
        try:
            matrix = self.contrasts.get_coding_matrix(levels, reduced_rank=reduced)
        except ValueError as error:
            raise InputError(f"Cannot code {self.name}: {error}") from None
        template = self.contrasts.get_factor_format(levels, reduced_rank=reduced)
        names = [template.format(name=self.name, field=field) for field in matrix.columns]
        coding = np.ascontiguousarray(matrix.to_numpy(np.float64).T)
        return Block(Categories(self.expression, self.levels, coding), names)
