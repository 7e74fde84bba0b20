"""The default fit with single wrong cells mended first: ``cells=True``."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from steadfit.core.arrays import Floats, Mask
from steadfit.core.blocks import ArrayBlocks, Block, Mapped, RowBlocks
from steadfit.core.polynomial import Polynomial
from steadfit.core.progress import Progress
from steadfit.core.sampling import Draw, draw
from steadfit.core.validation import check_total_weight
from steadfit.diagnostics.cells.filter import CellFilter
from steadfit.robust.fit import RobustFit, fit_robust
from steadfit.robust.sample import Model, sample_size


def fit_mended(
    source: RowBlocks,
    model: Model,
    *,
    seed: int,
    unchecked: Mask | bool,
    drawn: Draw | None = None,
    **options: Any,
) -> RobustFit:
    """Learn which cells are wrong on a sample, and `fit_robust` all rows with them mended."""
    drawn = drawn or draw(source, "Sampling", size=sample_size(len(model.powers)), seed=seed)
    check_total_weight(drawn.total_weight)
    cells = CellFilter.learn(drawn.rows, partial(_pilot_fit, model, seed), unchecked)
    fit = fit_robust(Mapped(source, partial(_mended, cells)), model, seed=seed, **options)
    # Whoever reads the drawn rows mends them, as with any others.
    return replace(fit, cells=cells, survey=replace(fit.survey, drawn=drawn))


def wrong_cells(cells: CellFilter, block: Block) -> Any:
    """Shape (n_features, n_rows)."""
    return cells.inspect(block.X, block.y)[0].T


@dataclass(frozen=True)
class _Pilot:
    polynomial: Polynomial
    scale: float

    def predict(self, X: Floats) -> Floats:
        return self.polynomial.predict(X)


def _pilot_fit(model: Model, seed: int, rows: Block) -> _Pilot:
    source = ArrayBlocks(
        rows.X, rows.y, rows.weight, width=len(model.powers) + 1, progress=Progress()
    )
    fit = fit_robust(source, model, contamination=None, seed=seed, progress=Progress())
    return _Pilot(fit.polynomial, fit.scale * fit.survey.basis.standardizer.y_unit)


def _mended(cells: CellFilter, block: Block) -> Block:
    """With suggested values in the wrong cells, and less weight for those rows."""
    _, X, precision = cells.inspect(block.X, block.y)
    return replace(block, X=X, weight=block.weight * precision)
