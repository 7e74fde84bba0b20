"""What a result is made of: read from a file, or worked out from a fit when it is first wanted."""

from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from steadfit.model.checking import Checker
from steadfit.model.predictor import Predictor
from steadfit.results.rows import RowDiagnostics
from steadfit.results.summary import Summary, coefficient_table, summarize


@dataclass(frozen=True)
class SavedModel:
    """There is no ``checker`` if the file is of version 1, or the response needed Python code."""

    predictor: Predictor
    summary: Summary
    checker: Checker | None

    @property
    def coefficients(self) -> pd.DataFrame:
        return self.summary.coefficients

    @property
    def warnings(self) -> list[str]:
        return self.summary.warnings


@dataclass(frozen=True)
class FittedModel:
    method: str
    rows: RowDiagnostics
    warnings: list[str]

    @property
    def predictor(self) -> Predictor:
        return self.rows.fit.predictor

    @cached_property
    def summary(self) -> Summary:
        return summarize(self.method, self.rows, self.warnings)

    @cached_property
    def checker(self) -> Checker:
        return self.rows.checker

    @cached_property
    def coefficients(self) -> pd.DataFrame:
        return coefficient_table(self.rows.fit)
