"""The verdicts that plots need. A suspect cell is not among them, and costs far more than all."""

import numpy as np
import pandas as pd

from steadfit.core.arrays import Floats
from steadfit.core.blocks import block_rows
from steadfit.design.batches import Batch
from steadfit.model.inspection import KINDS
from steadfit.results.rows import RowDiagnostics


def drawn_rows(rows: RowDiagnostics) -> tuple[Batch, pd.DataFrame, Floats]:
    """As `RowDiagnostics.shown`, with fewer columns. Mended rows need all of its work."""
    design = rows.design
    if not design.parts.is_held or "wrong_cells" in rows.fit.details:
        return rows.shown
    whole, step = design.whole, block_rows(len(rows.fit.curve.polynomial.coef) + 1)
    runs = [_verdicts(rows, batch) for batch in whole.cut(step)]
    columns = {name: np.concatenate([run[name] for run in runs]) for name in runs[0]}
    frame = pd.DataFrame(
        columns | {"observed": whole.y, "residual": whole.y - columns["fitted"]},
        whole.cells.labels,
        copy=False,
    )
    frame["kind"] = pd.Categorical.from_codes(columns["kind"], pd.Index(KINDS))
    return whole, frame, np.ones(len(frame))


def _verdicts(rows: RowDiagnostics, batch: Batch) -> dict[str, np.ndarray]:
    verdicts = rows.fit.judge.verdicts(batch)
    leverage, kinds = rows.inspector.kinds(batch.cells.table, verdicts.is_outlier)
    return {
        "fitted": verdicts.fitted,
        "std_residual": verdicts.std_residual,
        "outlier": verdicts.is_outlier,
        "leverage": leverage,
        "kind": kinds,
        **verdicts.columns,
    }
