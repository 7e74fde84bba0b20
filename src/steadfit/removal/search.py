"""A search for the rows whose removal lowers a contrast most. It proves nothing."""

from dataclasses import dataclass, replace

import numpy as np

from steadfit.core.arrays import Floats, Indices
from steadfit.core.order_statistics import largest

NO_ROWS = np.zeros(0, np.intp)
LOST = 1e-8
"""A direction that keeps less than this share of its sum of squares is taken to have none."""


@dataclass(frozen=True)
class Removal:
    """Without these ``rows`` the contrast falls by ``fall``, or -inf if it is undetermined."""

    rows: Indices
    fall: float
    inverse: Floats
    """Of the kept rows' Gram matrix."""
    change: Floats
    is_singular: bool


@dataclass(frozen=True)
class Search:
    """Over rows ``Z`` of an orthonormal basis, with residuals ``r``, for the contrast ``u``."""

    Z: Floats
    r: Floats
    leverage: Floats
    u: Floats

    def worst(self, k: int, needed: list[Indices]) -> Removal:
        """Remove the most influential rows and refit, at once and in stages, then exchange rows.

        The work is done among likely rows, which are chosen again while that helps. One row of
        each ``needed`` group stays.
        """
        best = self._without(NO_ROWS)
        for _ in range(4):
            score = self._influence(best, exact=False) / np.maximum(1 - self.leverage, 0.01)
            score[best.rows] = np.inf
            for group in needed:
                score[group[score[group].argmin()]] = -np.inf
            pool = _largest(score, 3 * k + 1000)
            among = Search(self.Z[pool], self.r[pool], self.leverage[pool], self.u)
            if len(best.rows):
                removal = among._exchanged(among._without(np.flatnonzero(score[pool] == np.inf)), k)
            else:
                affordable = int(np.clip(2e7 / (len(pool) * len(self.u) ** 2 + 1), 8, 40))
                plans = {1, min(k, affordable if among._is_uneven() else 4)}
                removal = max((among._in_stages(k, plan) for plan in plans), key=_fall)
            gain = removal.fall - best.fall
            if gain > 0:
                best = replace(removal, rows=pool[removal.rows])
            if gain <= 0.002 * best.fall or len(self.Z) <= 3 * k + 1000:
                break
        return best

    def _is_uneven(self) -> bool:
        return bool(self.leverage.max() > 0.005)

    def _in_stages(self, k: int, n_stages: int) -> Removal:
        best = now = self._without(NO_ROWS)
        for count in np.diff(np.linspace(0, k, n_stages + 1).astype(int)):
            score = self._influence(now, exact=self._is_uneven())
            score[now.rows] = -np.inf
            now = self._without(np.append(now.rows, _largest(score, count)))
            best = max(best, now, key=_fall)
        return self._exchanged(best, k)

    def _exchanged(self, best: Removal, k: int) -> Removal:
        for _ in range(10):
            score = self._influence(best, exact=self._is_uneven())
            rows = _largest(score, k)
            removal = self._without(rows[score[rows] > 0])
            if removal.fall <= best.fall * (1 + 1e-5):
                return max(best, removal, key=_fall)
            best = removal
        return best

    def _influence(self, now: Removal, *, exact: bool) -> Floats:
        """How much lower the contrast is without each row than with it, or its first order."""
        score = (self.Z @ (now.inverse @ self.u)) * (self.r + self.Z @ now.change)
        if not exact:
            return score
        leverage = np.einsum("ij,ij->i", self.Z @ now.inverse, self.Z)
        leverage[now.rows] *= -1
        return np.divide(
            score, 1 - leverage, out=np.full(len(score), -np.inf), where=leverage < 1 - LOST
        )

    def _without(self, rows: Indices) -> Removal:
        gone = self.Z[rows]
        left, axes = np.linalg.eigh(np.eye(len(self.u)) - gone.T @ gone)
        is_lost = left < LOST
        inverse = axes[:, ~is_lost] / left[~is_lost] @ axes[:, ~is_lost].T
        change = inverse @ (self.r[rows] @ gone)
        is_determined = np.abs(self.u @ axes[:, is_lost]).sum() < 1e-6
        fall = self.u @ change if is_determined else -np.inf
        return Removal(rows, float(fall), inverse, change, bool(is_lost.any()))


def _fall(removal: Removal) -> float:
    return removal.fall


def _largest(score: Floats, count: int) -> Indices:
    """In the rows' order, and never one whose score is -inf."""
    rows = largest(score, count)
    return np.sort(rows[score[rows] > -np.inf])
