"""The left side of a formula, as the number that is fitted."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from steadfit.core.arrays import Floats
from steadfit.core.errors import InputError
from steadfit.files.columns import level_name
from steadfit.formula.encoding import one_column
from steadfit.formula.expressions import Expression, columns_in, outputs, vector
from steadfit.formula.observed import Observed
from steadfit.formula.terms import Factor, Formula
from steadfit.formula.transforms.learnt import Grouping, Learnt


@dataclass(frozen=True)
class Response:
    """``column`` is the one to check if it is wrong. ``inputs`` are as in an `Encoding`.

    With ``classes``, its value is a place among them. With ``trials``, it is a share of them.
    """

    name: str
    column: str
    inputs: Mapping[str, str]
    expression: Expression
    classes: tuple[str, ...] | None = None
    trials: Expression | None = None

    @classmethod
    def of(
        cls, formula: Formula, learnt: Mapping[Factor, Learnt | Grouping], observed: Observed
    ) -> "Response":
        target, own = formula.target, learnt[formula.target]
        if isinstance(own, Learnt) and len(own.full.names) != 1:
            raise InputError(f"The response {target.name} must be one column.")
        return cls(
            target.name,
            next(iter(target.columns.values()), target.name),
            {name: observed.kinds[name] for name in columns_in(own.expression)},
            own.expression,
            own.levels if isinstance(own, Grouping) else None,
            one_column(formula.trials, learnt[formula.trials]) if formula.trials else None,
        )

    def values(self, table: pd.DataFrame) -> Floats:
        """NaN for a class that is not among the ``classes``."""
        if self.classes is None:
            return np.array(outputs(self.expression, table)[0])
        codes, values = pd.factorize(pd.Series(self.expression.evaluate(table)))
        places = {name: place for place, name in enumerate(self.classes)}
        return np.array([*(places.get(level_name(one), np.nan) for one in values), np.nan])[codes]

    def n_trials(self, table: pd.DataFrame) -> Floats | None:
        return None if self.trials is None else np.array(vector(self.trials, table))
