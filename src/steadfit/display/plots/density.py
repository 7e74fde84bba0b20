"""Many rows as one image: each small cell is as dark as the logarithm of its count."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.image import AxesImage
from matplotlib.transforms import BboxTransformTo

from steadfit.core.arrays import Floats, Indices
from steadfit.core.errors import counted

# A cell is about as large as the marker of a crowded point.
N_ACROSS, N_UP = 140, 100
# The opacity of one row's cell, and how far towards black the fullest cell's colour is taken.
FAINTEST, DARKEST = 0.5, 0.6


@dataclass(frozen=True)
class Density:
    """Each row's place among the ``cells``, which are of one size on the page."""

    cells: Indices

    @classmethod
    def of(cls, axes: Axes, x: Floats, y: Floats) -> "Density":
        """For rows within the limits of the ``axes``, whatever their scales."""
        places = []
        for axis, values, count in [(axes.xaxis, x, N_ACROSS), (axes.yaxis, y, N_UP)]:
            scaled = axis.get_transform().transform
            low, high = scaled(np.array(axis.get_view_interval()))
            place = (scaled(values) - low) * (count / (high - low))
            places.append(np.fmin(place, count - 1, out=place).astype(np.intp))
        return cls(places[1] * N_ACROSS + places[0])

    def draw(self, axes: Axes, kinds: Indices, colors: Sequence[str], counts: Floats) -> Floats:
        """A cell blends its rows' ``colors``. Give the covered places, as fractions of the axes."""
        shape = N_UP, N_ACROSS, len(colors)
        tally = np.bincount(self.cells * len(colors) + kinds, counts, np.prod(shape)).reshape(shape)
        total = tally.sum(axis=2, keepdims=True)
        # In a sample, a cell with one row is as faint as ever, whatever that row stands for.
        level = np.log(np.maximum(total / max(counts.mean(), 1), 1))
        level /= max(level.max(), np.log(10))
        pixels = tally @ to_rgba_array(list(colors)) / np.maximum(total, 1e-300)
        pixels[..., :3] *= 1 - DARKEST * level**2
        pixels[..., 3:] *= np.minimum(FAINTEST + level, 1)
        image = AxesImage(axes, interpolation="none", origin="lower", extent=(0, 1, 0, 1), zorder=0)
        image.set_data(np.round(255 * pixels).astype(np.uint8))
        # It is tied to the scaled data, and not to the frame, so that it follows a zoom.
        corners = axes.viewLim.transformed(axes.transScale).frozen()
        image.set_transform(BboxTransformTo(corners) + axes.transLimits + axes.transAxes)
        image.set_in_layout(False)
        axes.add_image(image)
        key = f"darkest: {counted(round(total.max()), 'row')}"
        axes.text(1, 1, key, transform=axes.transAxes, ha="right", va="bottom", size=7, color="0.4")
        return (np.argwhere(total[..., 0])[:, ::-1] + 0.5) / [N_ACROSS, N_UP]
