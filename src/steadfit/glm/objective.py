"""The weighted mean of a loss, computed a block of rows at a time."""

import numpy as np

from steadfit.core.arrays import Floats
from steadfit.glm.losses import Loss
from steadfit.glm.matrices import row_blocks


class MeanLoss:
    """``sum_i weight_i loss_i(eta_i)``. No method makes a temporary as long as ``eta``."""

    def __init__(self, loss: Loss, weight: Floats) -> None:
        self._blocks = [(rows, loss.on(rows), weight[rows]) for rows in row_blocks(len(weight))]

    def value(self, eta: Floats, change: Floats | None = None) -> float:
        """At ``eta``, or at ``eta + change``."""
        total = 0.0
        for rows, loss, weight in self._blocks:
            moved = eta[rows] if change is None else eta[rows] + change[rows]
            total += float(weight @ loss.values(moved))
        return total

    def gradient(self, eta: Floats, out: Floats) -> None:
        """Write each row's weighted slope to ``out``."""
        for rows, loss, weight in self._blocks:
            np.multiply(loss.slopes(eta[rows]), weight, out=out[rows])

    def curvatures(self, eta: Floats, *, positive: bool = False) -> Floats:
        """Each row's weighted curvature. If ``positive``, a concave row gets a slight one."""
        out = np.empty(len(eta))
        for rows, loss, weight in self._blocks:
            own = loss.curvatures(eta[rows])
            out[rows] = weight * (np.maximum(own, 1e-30 - 0.01 * own) if positive else own)
        return out

    def least_curvature(self, eta: Floats) -> float:
        return min(float(loss.curvatures(eta[rows]).min()) for rows, loss, _ in self._blocks)

    def slope_size(self, eta: Floats) -> float:
        """The root mean square of the rows' slopes, whose squares may overflow."""
        sizes = []
        for rows, loss, weight in self._blocks:
            slopes = loss.slopes(eta[rows])
            peak = np.abs(slopes).max() or 1.0
            sizes.append(peak * np.sqrt(weight @ np.square(slopes / peak)))
        return float(np.hypot.reduce(sizes))

    def final_slope(self, direction: Floats) -> float:
        return sum(loss.final_slope(direction[rows], weight) for rows, loss, weight in self._blocks)
