"""The bounded sample on which the search for a generalised linear model runs."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from steadfit.core.arrays import TINY, Floats, Mask
from steadfit.core.blocks import Block, Riding, RowBlocks, joined
from steadfit.core.errors import InputError
from steadfit.core.order_statistics import unique_rows
from steadfit.core.sampling import Draw, draw
from steadfit.core.solving.basis import bulk_weight
from steadfit.robust.sample import Model, Survey, describe, sample_size, take_survey
from steadfit.robust.search.choice import MOST_ROWS
from steadfit.robust_glm.equations import RIDGE, Rows, Scoring, Solution
from steadfit.robust_glm.laws import FAMILIES
from steadfit.robust_glm.window import Window, rarity

# An outcome with fewer sampled rows than this for each coefficient is fetched from all of the data.
CASES_PER_COEFFICIENT = 20


@dataclass(frozen=True)
class Sample:
    """The sampled rows: whitened in ``scoring``, and as standardised ``columns``.

    Their weights are in observations, each of which is ``unit`` of the user's weight. The mean
    ``success`` is that of a binomial response, or the share of counts that are not 0.
    """

    survey: Survey
    family: str
    scoring: Scoring
    columns: Floats
    unit: float
    success: float
    is_binary: bool
    n_distinct: int

    @property
    def without_rows(self) -> "Sample":
        none = np.zeros(0)
        rows = Rows(self.columns[:, :0], none, 0.0, 1.0, none)
        scoring = replace(self.scoring, sample=rows, bulk=none)
        return replace(self, survey=self.survey.without_rows, scoring=scoring, columns=rows.design)

    @property
    def rows(self) -> Rows:
        return self.scoring.sample

    @cached_property
    def numeric(self) -> Mask:
        """The columns that vary, and do not pick out a group of rows."""
        return self.survey.basis.kept & ~self.survey.grouping & (np.ptp(self.columns, axis=1) > 0)

    @property
    def open_window(self) -> Window:
        return Window(rarity=rarity(self.success))

    @property
    def worth(self) -> float:
        """In a long real table every test is significant, so evidence is scaled down by this."""
        return float(min(MOST_ROWS / self.rows.weight.sum(), 1))

    @property
    def tolerance(self) -> float:
        """The search stops after a step of half a standard error for the typical coefficient."""
        return 0.5 * len(self.rows.design) ** 0.5

    def standardized(self, block: Block) -> Rows:
        """Any rows, on the standardised columns and with the user's weights."""
        return Rows.of(block, self.survey.basis.standardizer.columns(block.X), self.family)

    def whitened(self, rows: Rows, screen: Floats | float) -> Rows:
        """`standardized` rows as the sample's own are: whitened, and weighted in observations."""
        design = self.survey.basis.whitener @ rows.design
        return replace(rows, design=design, weight=rows.weight * (screen / self.unit))

    def linear_predictor(self, block: Block, coef: Floats) -> Floats:
        """From whitened ``coef``, without the cost of standardising the rows."""
        standardizer, coef = self.survey.basis.standardizer, coef @ self.survey.basis.whitener
        intercept, slopes = standardizer.polynomial(coef).in_raw_units()
        with np.errstate(over="ignore", invalid="ignore"):
            eta = block.X @ slopes + intercept
            if not np.isfinite(eta.sum()):
                eta = coef @ standardizer.columns(block.X)
        return eta if block.offset is None else eta + block.offset

    def solve(self, start: Solution, screen: Floats | float, max_steps: int = 15) -> Solution:
        return self.scoring.solve(start, screen, self.tolerance, max_steps)[0]

    def objection(self, fit: Solution, other: Solution, screen: Floats | float) -> float:
        """The squared distance to ``other``, in standard errors on the rows that ``fit`` keeps."""
        rows = self.rows
        weight = rows.weight * screen * fit.weights(rows) * fit.information(rows)
        return float(weight @ np.square((fit.coef - other.coef) @ rows.design))

    def per_df(self, squares: float, count: float) -> float:
        """A mean square, allowing for the coefficients. Whole weights count as rows."""
        drawn, rank = self.survey.drawn, len(self.survey.basis.whitener)
        spare = 1 - rank / max(drawn.total_weight, drawn.n_rows)
        return float(squares / (count + TINY) / spare) if spare > 0 else 0.0


def take_sample(
    source: RowBlocks, model: Model, family: str, seed: int, drawn: Draw | None
) -> Sample:
    check = partial(_check_block, family)
    survey = take_survey(Riding(source, check, max), model, seed, drawn)
    check(survey.drawn.rows)
    if not survey.drawn.is_complete and family != "gamma":
        survey = _with_rare_outcome(source, survey, model, family, seed)
    # The linear predictor has no units to restore.
    standardizer = replace(survey.basis.standardizer, y_center=0.0, y_unit=1.0)
    survey = replace(survey, basis=replace(survey.basis, standardizer=standardizer))
    block, basis = survey.drawn.rows, survey.basis
    if not basis.kept.any():
        raise InputError("Every column of X is 0 and there is no intercept: nothing can be fitted.")
    columns = np.ascontiguousarray(standardizer.columns(block.X))
    per_row = block.weight.sum() / survey.sample.weight.sum()
    n_distinct = len(survey.sample.y)
    if n_distinct < len(block.y) and (block.offset is not None or block.trials is not None):
        # Rows that differ only in their exposure are no copies of each other.
        more = [part for part in (block.offset, block.trials) if part is not None]
        n_distinct = len(unique_rows(np.vstack([columns, block.y, *more]))[0])
        per_row = min(per_row, block.weight.sum() / n_distinct)
    rows = Rows.of(replace(block, weight=block.weight / per_row), basis.whitener @ columns, family)
    ridge = np.full(len(rows.design), RIDGE * (family != "gamma"))
    ridge[: int(model.fit_intercept)] = 0
    trials = rows.weight * rows.trials
    success = trials @ (rows.y if family == "binomial" else rows.y > 0) / trials.sum()
    _refuse_one_outcome(family, rows.y)
    if not survey.drawn.is_complete:
        per_row = min(per_row, survey.drawn.total_weight / survey.drawn.n_rows)
    return Sample(
        survey,
        family,
        Scoring(rows, bulk_weight(columns[basis.kept]), ridge),
        columns,
        per_row,
        float(success if family == "binomial" else min(success, 0.5)),
        family == "binomial" and bool(np.all(rows.trials == 1)),
        n_distinct,
    )


def _check_block(family: str, block: Block) -> bool:
    FAMILIES[family].check(block.y, block.first_row)
    return True


def _refuse_one_outcome(family: str, y: Floats) -> None:
    if y.max() == 0 or (family == "binomial" and y.min() == 1):
        raise InputError(
            f"y is {'0' if y.max() == 0 else 'a success'} in every row that has weight, so "
            f"family={family!r} has no finite fit: there is only one class of outcome."
        )


def _with_rare_outcome(
    source: RowBlocks, survey: Survey, model: Model, family: str, seed: int
) -> Survey:
    """As in a case-control study, but with weights that undo it."""
    rows, least = survey.drawn.rows, CASES_PER_COEFFICIENT * len(survey.basis.whitener)
    for usual in (0.0, 1.0)[: 1 + (family == "binomial")]:
        if np.count_nonzero(rows.y != usual) < min(least, len(rows.y) / 10):
            size, is_case = sample_size(len(model.powers)) // 5, partial(_is_not, usual)
            cases = draw(
                source, "Sampling the rare outcome", size=size, seed=seed + 2, eligible=is_case
            )
            rows = joined([rows.take(~is_case(rows)), cases.rows])
            return describe(replace(survey.drawn, rows=rows), model)
    return survey


def _is_not(usual: float, block: Block) -> Mask:
    return block.y != usual
