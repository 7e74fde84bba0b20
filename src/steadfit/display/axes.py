"""Drawing rows as points: thinned, coloured by kind, labelled, and inside a readable frame."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import FixedLocator, FuncFormatter, MaxNLocator

from steadfit.core.arrays import Floats, Indices, Mask
from steadfit.core.errors import printable
from steadfit.display.printout import shortened
from steadfit.model.inspection import KINDS

# Okabe and Ito's colours, which survive colour blindness, and a marker for each kind of row.
STYLES = dict(
    zip(
        KINDS, [("#7f8c99", "o"), ("#E69F00", "^"), ("#0072B2", "s"), ("#D1361B", "D")], strict=True
    )
)
# Of many rows, each kind gets its share of these points, and a rare kind at least a few.
MOST_POINTS, FEWEST_OF_A_KIND = 8_000, 300
MOST_LABELS = 12
# A frame reaches at most this many times the range of the rows that fit beyond that range.
FRAME_REACH = 10.0
# A stretched axis is cut here, so that one cell of 1e36 leaves room for the rest.
FARTHEST = 1e6
GUIDE: dict[str, Any] = {"color": "0.55", "linewidth": 0.8, "linestyle": "--", "zorder": 1}


@dataclass(frozen=True)
class Panel:
    title: str
    caption: str
    draw: Callable[[Axes, str], None]


@dataclass(frozen=True)
class Points:
    """The ``rows`` that are drawn, at their ``positions``. The worst of the flagged come first."""

    rows: pd.DataFrame
    positions: Indices

    @classmethod
    def of(cls, rows: pd.DataFrame) -> "Points":
        misfit = np.abs(rows["std_residual"].to_numpy())
        rng, codes = np.random.default_rng(0), rows["kind"].cat.codes.to_numpy()
        chosen = []
        for code in range(len(KINDS)):
            members = np.flatnonzero(codes == code)
            quota = max(MOST_POINTS * len(members) // len(rows), FEWEST_OF_A_KIND)
            if len(members) > quota:  # The extremes, and a sample of the others.
                for size in (misfit, rows["leverage"].to_numpy()):
                    chosen.append(members[np.argpartition(-size[members], 100)[:100]])
                members = rng.choice(members, quota, replace=False)
            chosen.append(members)
        positions = np.unique(np.concatenate(chosen))
        is_flagged = rows["outlier"].to_numpy()[positions]
        positions = positions[np.lexsort([-misfit[positions], ~is_flagged])]
        return cls(rows.iloc[positions], positions)

    def __getitem__(self, column: str) -> Any:
        return self.rows[column].to_numpy()

    def frame(self, values: Floats, most_reach: float = FRAME_REACH) -> tuple[float, float]:
        """Limits that hold all ``values``, unless that would squash the rows that fit."""
        is_finite = np.isfinite(values)
        fitting = values[is_finite & ~self["outlier"]]
        low, high = np.quantile(fitting, [0.01, 0.99]) if len(fitting) else (0, 0)
        reach = most_reach * (high - low) or np.inf
        shown = values[is_finite & (low - reach <= values) & (values <= high + reach)]
        low, high = (shown.min(), shown.max()) if len(shown) else (0, 0)
        margin = 0.06 * (high - low) or 0.06 * abs(high) or 1
        return low - margin, high + margin

    def draw(self, axes: Axes, x: Floats, y: Floats) -> None:
        """On axes whose limits are set. A row beyond them is drawn hollow, on the frame."""
        inside_x, inside_y = x.clip(*axes.get_xlim()), y.clip(*axes.get_ylim())
        is_pinned = (inside_x != x) | (inside_y != y)
        for kind, (color, marker) in STYLES.items():
            if (members := self["kind"] == kind).any():
                is_crowded = bool(members.sum() > 500)
                axes.scatter(
                    inside_x[members],
                    inside_y[members],
                    s=np.where(is_pinned[members], 34, 9 if is_crowded else 22),
                    marker=marker,
                    facecolors=np.where(is_pinned[members], "white", color),
                    edgecolors=color,
                    linewidths=np.where(is_pinned[members], 1.2, 0).tolist(),
                    alpha=0.6 if is_crowded else 0.85,
                    label=kind,
                    clip_on=False,
                    rasterized=is_crowded,
                    zorder=2,
                ).set_in_layout(False)
        self._label(axes, inside_x, inside_y, self["outlier"])

    def _label(self, axes: Axes, x: Floats, y: Floats, is_flagged: Mask) -> None:
        """Each label takes the free place near its point that covers least, or is left out."""
        places = (axes.transScale + axes.transLimits).transform(np.column_stack([x, y]))
        marked = places[is_flagged][: 4 * MOST_LABELS]
        taken = [(left - 0.012, left + 0.012, height) for left, height in marked]
        for row in np.flatnonzero(is_flagged)[:MOST_LABELS]:
            name = self["label"][row] if "label" in self.rows else None
            text = plain(self.rows.index[row : row + 1].tolist()[0] if pd.isna(name) else name, 22)
            width = 0.016 * len(text) + 0.008
            if (place := _free_place(places[row], width, taken, places)) is None:
                continue
            start, level = place
            taken.append((start, start + width, level))
            is_before = start < places[row, 0]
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
                if level == places[row, 1]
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
    starts = [left + 0.02, left - 0.02 - width][:: 1 if left < 0.6 else -1]
    levels = [height + 0.048 * rise for rise in (0, 1, -1, 2, -2, 3, -3, 4, -4, 5, -5)]
    free = [(start, level) for level in levels for start in starts if is_free(start, level)]
    return min(free, key=hidden, default=None)


def stretch(
    axes: Axes, side: str, values: Floats, cutoff: float, *, from_zero: bool = False
) -> bool:
    """Set limits around ``values`` and ``cutoff``; and whether the far part is logarithmic."""
    finite = values[np.isfinite(values)].clip(-FARTHEST, FARTHEST)
    low, high = min(finite.min(initial=0), -cutoff), max(finite.max(initial=0), cutoff)
    is_stretched = max(-low, high) > 8 * cutoff
    axis, margin = getattr(axes, f"{side}axis"), 0.07 * (high - low * (not from_zero))
    limits = (low - margin, high + margin)
    if is_stretched:
        decades = np.log10(max(-low, high) / cutoff)
        getattr(axes, f"set_{side}scale")("symlog", linthresh=cutoff, linscale=decades / 2)
        steps = [1, 2, 5] if decades < 1.5 else [1, 3] if decades < 3 else [1]
        ticks = np.outer(10.0 ** np.arange(7), steps).ravel()
        ticks = ticks[ticks > cutoff / 1.5]
        axis.set_major_locator(FixedLocator([*-ticks[::-1], 0, *ticks]))
        axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.0f}"))
        limits = (low * 1.8, high * 1.8)
    getattr(axes, f"set_{side}lim")(0 if from_zero else limits[0], limits[1])
    return bool(is_stretched)


def finish(axes: Axes, title: str, x_label: str, y_label: str) -> None:
    axes.set_title(title, loc="left", fontsize=11, parse_math=False)
    axes.set_xlabel(x_label, fontsize=9, parse_math=False)
    axes.set_ylabel(y_label, fontsize=9, parse_math=False)
    axes.tick_params(labelsize=8)
    axes.spines[["top", "right"]].set_visible(False)
    if axes.get_xscale() == "linear":
        axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 2.5, 5, 10]))


def legend(axes: Axes, handles: list[Any], n_columns: int = 4) -> None:
    """Below the axes, where it covers no row."""
    drawn = axes.legend(
        handles,
        ["name"] * len(handles),  # Matplotlib would skip a name that starts with an underscore.
        loc="upper center",
        bbox_to_anchor=(0.5, -0.16),
        ncols=n_columns,
        fontsize=8,
        frameon=False,
        columnspacing=1,
        handletextpad=0.4,
    )
    for text, handle in zip(drawn.get_texts(), handles, strict=True):
        text.set(text=handle.get_label(), parse_math=False)


def plain(name: object, most: int = 40) -> str:
    return shortened(printable(str(name)), most)
