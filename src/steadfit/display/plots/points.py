"""Drawing rows: as points or as their density, coloured by kind, labelled, and inside a frame."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from steadfit.core.arrays import Floats, Indices, Mask
from steadfit.design.batches import Batch
from steadfit.display.plots.axes import plain
from steadfit.display.plots.density import Density
from steadfit.model.inspection import KINDS
from steadfit.results.drawn import drawn_rows
from steadfit.results.rows import RowDiagnostics

# Okabe and Ito's colours, which survive colour blindness, and a marker for each of the `KINDS`.
COLORS, MARKERS = ("#7f8c99", "#E69F00", "#0072B2", "#D1361B"), "o^sD"
# More points than this would hide each other.
MOST_POINTS = 5_000
MOST_LABELS, MOST_LABELS_IF_DENSE = 12, 6
# A frame reaches at most this many times the range of the rows that fit beyond that range.
FRAME_REACH = 10.0
# Values that differ by no more than this share of their size cannot be drawn apart.
ROUNDING = 1e-13


@dataclass(frozen=True)
class Points:
    """The ``batch`` that is drawn, its verdicts, and how many rows each one ``stands_for``."""

    batch: Batch
    rows: pd.DataFrame
    stands_for: Floats

    @classmethod
    def of(cls, diagnosis: RowDiagnostics) -> "Points":
        return cls(*drawn_rows(diagnosis))

    def without_singletons(self) -> "Points":
        """A row that has an effect to itself has no residual, and would look like a perfect one."""
        others = ~self["singleton"]
        if not others.any():
            return self
        return Points(self.batch.take(others), self.rows[others], self.stands_for[others])

    def __getitem__(self, column: str) -> Any:
        return self.rows[column].to_numpy()

    @property
    def is_dense(self) -> bool:
        return len(self.rows) > MOST_POINTS

    @cached_property
    def kinds(self) -> Indices:
        return np.asarray(self.rows["kind"].cat.codes, dtype=np.intp)

    @cached_property
    def worst(self) -> Indices:
        """The places of the flagged rows that a label may name or should avoid, worst first."""
        flagged = np.flatnonzero(self["outlier"])
        misfit = np.abs(self["std_residual"][flagged])
        return flagged[np.argsort(-misfit, kind="stable")[: 4 * MOST_LABELS]]

    @property
    def labelled(self) -> Indices:
        return self.worst[: MOST_LABELS_IF_DENSE if self.is_dense else MOST_LABELS]

    @cached_property
    def keys(self) -> list[Line2D]:
        return [
            Line2D([], [], color=COLORS[at], marker=MARKERS[at], ms=4, ls="", label=KINDS[at])
            for at in np.flatnonzero(np.bincount(self.kinds))
        ]

    def frame(self, values: Floats, most_reach: float = FRAME_REACH) -> tuple[float, float]:
        """Limits that hold all ``values``, unless that would squash the rows that fit."""
        some = slice(None, None, 1 + len(values) // 50_000)
        fitting = values[some][np.isfinite(values[some]) & ~self["outlier"][some]]
        low, high = np.quantile(fitting, [0.01, 0.99]) if len(fitting) else (0, 0)
        reach = most_reach * (high - low) or np.finfo(float).max / 8
        shown = values[(low - reach <= values) & (values <= high + reach)]
        low, high = (shown.min(), shown.max()) if len(shown) else (0, 0)
        is_constant = high - low <= ROUNDING * abs(high)
        margin = 0.06 * (abs(high) if is_constant else high - low) or 1
        return low - margin, high + margin

    def draw(self, axes: Axes, x: Floats, y: Floats) -> None:
        """On axes whose limits are set. A row beyond them is drawn hollow, on the frame.

        Many rows are all drawn by one rule, as a density: any choice among them shows as a cluster.
        """
        inside_x, inside_y = x.clip(*axes.get_xlim()), y.clip(*axes.get_ylim())
        is_pinned, covered = (inside_x != x) | (inside_y != y), None
        marked = np.arange(len(x))
        if self.is_dense:
            density = Density.of(axes, inside_x, inside_y)
            covered = density.draw(axes, self.kinds, COLORS, self.stands_for * ~is_pinned)
            pinned = np.flatnonzero(is_pinned & ~np.isnan(x) & ~np.isnan(y))
            apart = pinned[np.unique(density.cells[pinned], return_index=True)[1]]
            marked = np.union1d(self.labelled, apart)
        _mark(axes, inside_x[marked], inside_y[marked], self.kinds[marked], is_pinned[marked])
        self._label(axes, inside_x, inside_y, covered)

    def _label(self, axes: Axes, x: Floats, y: Floats, covered: Floats | None) -> None:
        """Each label takes the free place near its point that covers least, or is left out."""
        to_axes = (axes.transScale + axes.transLimits).transform
        covered = to_axes(np.column_stack([x, y])) if covered is None else covered
        marked = to_axes(np.column_stack([x[self.worst], y[self.worst]]))
        taken = [(left - 0.012, left + 0.012, height) for left, height in marked]
        for row, point in zip(self.labelled, marked, strict=False):
            name = None if (names := self.batch.cells.names) is None else names.iloc[row]
            text = plain(self.rows.index[row : row + 1].tolist()[0] if pd.isna(name) else name, 22)
            width = 0.016 * len(text) + 0.008
            if (place := _free_place(point, width, taken, covered)) is None:
                continue
            start, level = place
            taken.append((start, start + width, level))
            is_before = start < point[0]
            line = {"arrowstyle": "-", "color": "0.6", "linewidth": 0.5, "shrinkA": 0}
            axes.annotate(
                text,
                (x[row], y[row]),
                (start + width * is_before, level),
                textcoords="axes fraction",
                ha="right" if is_before else "left",
                va="center",
                fontsize=8,
                parse_math=False,
                annotation_clip=False,
                arrowprops=None
                if level == point[1]
                else line | {"relpos": (float(is_before), 0.5)},
            ).set_in_layout(False)


def _free_place(
    point: Floats, width: float, taken: list[tuple[float, float, float]], points: Floats
) -> tuple[float, float] | None:
    """The left end and height of a label for ``point``, as fractions of the axes.

    It is clear of all that is ``taken``, and the nearest of those that hide the fewest ``points``.
    """

    def is_free(start: float, level: float) -> bool:
        is_inside = 0 < start < 1 - width and 0.02 < level < 0.98
        return is_inside and all(
            abs(level - other) > 0.04 or start > end or start + width < begin
            for begin, end, other in taken
        )

    def hidden(place: tuple[float, float]) -> int:
        offsets = np.abs(points - [place[0] + width / 2, place[1]])
        return int((offsets < [width / 2, 0.025]).all(axis=1).sum())

    left, height = point
    points = points[np.abs(points[:, 0] - left) < width + 0.02]
    starts = [left + 0.02, left - 0.02 - width][:: 1 if left < 0.6 else -1]
    levels = [height + 0.048 * rise for rise in (0, 1, -1, 2, -2, 3, -3, 4, -4, 5, -5)]
    free = [(start, level) for level in levels for start in starts if is_free(start, level)]
    return min(free, key=hidden, default=None)


def _mark(axes: Axes, x: Floats, y: Floats, kinds: Indices, is_pinned: Mask) -> None:
    for code in np.unique(2 * kinds + is_pinned):
        members, (kind, is_hollow) = 2 * kinds + is_pinned == code, divmod(int(code), 2)
        is_crowded = bool(np.count_nonzero(kinds % 2 == kind % 2) > 500)  # Flagged, or not.
        axes.scatter(
            x[members],
            y[members],
            s=34 if is_hollow else 9 if is_crowded else 22,
            marker=MARKERS[kind],
            facecolors="white" if is_hollow else COLORS[kind],
            edgecolors=COLORS[kind],
            linewidths=1.2 * is_hollow,
            alpha=0.6 if is_crowded else 0.85,
            label=KINDS[kind],
            clip_on=False,
            rasterized=is_crowded,
            zorder=2,
        ).set_in_layout(False)
