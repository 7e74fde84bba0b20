"""What all panels share: scales, titles and legends, in which a user's text is never markup."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FixedLocator, FuncFormatter, LogLocator, MaxNLocator, NullLocator

from steadfit.core.arrays import Floats
from steadfit.core.errors import printable
from steadfit.display.layout import shortened

# A stretched axis is cut here, so that one cell of 1e36 leaves room for the rest.
FARTHEST = 1e6
GUIDE: dict[str, Any] = {"color": "0.55", "linewidth": 0.8, "linestyle": "--", "zorder": 1}
USUAL_COLOR = "#9B4F96"


@dataclass(frozen=True)
class Panel:
    title: str
    caption: str
    draw: Callable[[Axes, str], None]


def stretch(
    axes: Axes, side: str, values: Floats, cutoff: float, *, from_zero: bool = False
) -> bool:
    """Set limits around ``values`` and ``cutoff``; and whether the far part is compressed.

    The scale is smooth, since rows would seem to gather at a join of a linear and a log part.
    """
    ends = [end(values, initial=0, where=np.isfinite(values)) for end in (np.min, np.max)]
    low, high = np.clip(ends, [-FARTHEST, cutoff], [-cutoff, FARTHEST])
    limits = np.array([0 if from_zero else low, high])
    margins = np.array([0 if from_zero else -0.07, 0.07])
    if max(-low, high) <= 8 * cutoff:
        axes.set(**{f"{side}lim": limits + margins * np.ptp(limits)})
        return False

    def forward(values: Any) -> Floats:
        return np.arcsinh(np.arcsinh(values / cutoff))

    def inverse(places: Any) -> Floats:
        return cutoff * np.sinh(np.sinh(np.clip(places, -6, 6)))

    getattr(axes, f"set_{side}scale")("function", functions=(forward, inverse))
    span, ticks = np.ptp(forward(limits)), [0.0]
    axes.set(**{f"{side}lim": inverse(forward(limits) + margins * span)})
    for tick in [2.0, 5.0, 10.0, 20.0, 50.0, *10.0 ** np.arange(2, 7)]:
        room = 0.055 if side == "y" else 0.03 + 0.022 * len(f"{tick:,.0f}")
        ticks += [tick] * bool(forward(tick) - forward(ticks[-1]) > room * span)
    axis = getattr(axes, f"{side}axis")
    axis.set_major_locator(FixedLocator([*(-tick for tick in ticks[:0:-1]), *ticks]))
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.0f}"))
    return True


def logarithmic(axes: Axes, low: float, high: float) -> None:
    """Make the x axis logarithmic between these limits, with plain numbers on it."""
    if high < low * (1 + 1e-12):  # Logarithms near 0 differed by rounding alone.
        low, high = low / 1.06, high * 1.06
    decades = np.log10(high) - np.log10(low)
    axes.set(xscale="log", xlim=(low, high))
    steps = [1, 2, 5] if decades < 2.5 else [1]
    axes.xaxis.set_major_locator(LogLocator(subs=steps, numticks=8) if decades > 1 else _round())
    axes.xaxis.set_minor_locator(NullLocator())
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,g}"))


def _round() -> MaxNLocator:
    return MaxNLocator(6, steps=[1, 2, 2.5, 5, 10])


def finish(axes: Axes, title: str, x_label: str, y_label: str) -> None:
    axes.set_title(title, loc="left", y=1, fontsize=11, parse_math=False)
    axes.set_xlabel(x_label, fontsize=9, parse_math=False)
    axes.set_ylabel(y_label, fontsize=9, parse_math=False)
    axes.tick_params(labelsize=8)
    axes.spines[["top", "right"]].set_visible(False)
    if axes.get_xscale() == "linear":
        axes.xaxis.set_major_locator(_round())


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
