"""The proved and attained ranges of a coefficient, against the number of rows removed."""

from collections.abc import Iterable
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from steadfit.display.plots.axes import GUIDE, Panel, finish, legend, plain
from steadfit.removal.result import Stability
from steadfit.results.plain_rows import INTERCEPT

MOST_RANGES = 6
# The frame reaches at most this many attained widths beyond the attained range.
REACH = 2.0
_CAPTION = (
    "No removal of that many rows takes least squares out of the pale band, by proof. Some removal "
    "reaches each edge of the dark one. The sign holds while the pale band is clear of 0."
)


def range_panels(ranges: Stability, terms: Iterable[int | str] | None = None) -> list[Panel]:
    if terms is None:
        places = [j for j, name in enumerate(ranges.names) if name != INTERCEPT]
        terms = places[:MOST_RANGES] or [0]
    return [
        Panel(
            f"Least squares for {plain(name, 32)}",
            _CAPTION,
            partial(_range, curve=curve, ranges=ranges),
        )
        for name, curve in ranges.curve(terms=terms).groupby("term", sort=False)
    ]


def _range(axes: Axes, title: str, curve: pd.DataFrame, ranges: Stability) -> None:
    """A bound proved for a count holds for fewer rows, and a value attained stays so for more.

    So between two counts the bands are steps, since a line that joined them would be unproved.
    """
    removed, estimate = curve["removed"].to_numpy(), curve["estimate"].iloc[0]
    proved = curve[["lower", "upper"]].to_numpy().T
    attained = curve[["attained_lower", "attained_upper"]].to_numpy().T
    low, high = attained.min(), attained.max()
    reach = REACH * (high - low) or abs(estimate) or 1.0
    ends = np.append(proved[np.isfinite(proved)].clip(low - reach, high + reach), [low, high])
    ends = np.append(ends, [0.0] * bool(low - reach < 0 < high + reach))
    margin = 0.08 * np.ptp(ends) or reach
    limits = ends.min() - margin, ends.max() + margin
    keys: list[Artist] = []
    for chosen, color, label, hatch in [
        (np.isfinite(proved), "#c9e0f0", "proved", None),
        (np.isinf(proved), "#eef1f4", "not proved", "//"),
    ]:
        if chosen.any():
            lower, upper = np.where(chosen, proved.clip(*limits), estimate)
            band = axes.fill_between(removed, lower, upper, step="pre", label=label, linewidth=0)
            band.set(facecolor=color, edgecolor="0.8", hatch=hatch, zorder=0.5 if hatch else 0.6)
            keys.append(band)
    keys.append(
        axes.fill_between(
            removed, attained[0], attained[1], step="post", color="#5fa4d0", lw=0, label="attained"
        )
    )
    axes.plot(removed, attained.T, "o", color="#0072B2", markersize=3, clip_on=False)
    keys.append(axes.axhline(estimate, color="black", linewidth=1.2, label="estimate"))
    axes.axhline(0, color="#D1361B", linewidth=1)
    axes.axvline(ranges.n_removed, **GUIDE)
    axes.set(ylim=limits, xlim=(removed[0], max(removed[-1], removed[0] + 1)))
    verb = "removed" if ranges.fence is None else "replaced"
    finish(axes, title, f"rows {verb}, of {ranges.n_rows:,}", "coefficient")
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    legend(axes, keys)
