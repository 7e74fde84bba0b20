"""Least squares on one table, and the bases that the proofs for its contrasts share."""

from contextlib import suppress
from functools import cached_property

import numpy as np

from steadfit.core.arrays import EPSILON, Floats, Indices
from steadfit.removal.bounds.coordinates import Contrast, Coordinates
from steadfit.removal.bounds.span import DependentColumnsError, Direction, Span
from steadfit.removal.levels import capping_weights, crossed, find_factors
from steadfit.removal.search import LOST

CACHED_CELLS = 5e7
"""The prepared bases that are kept hold about this many numbers."""


class Fit:
    """Weighted least squares, in an orthonormal basis."""

    def __init__(self, X: Floats, y: Floats, weight: Floats) -> None:
        self.span = Span(X, weight)
        Z, target = self.span.Z, np.sqrt(weight) * y
        self.w = target @ Z
        self.w += (target - Z @ self.w) @ Z
        self.r = target - Z @ self.w
        self.unfitted = self.r @ Z
        """What rounding has left of ``Z`` in the residuals."""
        # The last term keeps the proof's squares clear of underflow.
        self.noise = 2 * (self.span.drift + 4 * EPSILON) * float(np.linalg.norm(target)) + 1e-60

    def rounding(self, along: Direction) -> float:
        """How far the exact fit may be from ours, in this direction."""
        tilt = 16 * self.span.slip * np.linalg.norm(self.r) + abs(along.u @ self.unfitted)
        return float(2 * (self.noise + tilt))

    def misdirection(self, along: Direction) -> float:
        """How far the error in the direction itself may move our fit's contrast."""
        return 2 * along.error * float(np.linalg.norm(self.w))

    def value(self, contrast: Contrast) -> tuple[float, float]:
        """The contrast, or NaN if it is undetermined, and how far rounding may have moved it."""
        if (along := self.span.direction(contrast)) is None:
            return np.nan, np.inf
        error = self.rounding(along) + self.misdirection(along)
        return along.size * float(along.u @ self.w), along.size * error


class Audit:
    """What the contrasts on one table share. Weights are positive."""

    def __init__(self, design: Floats, y: Floats, weight: Floats) -> None:
        self.coordinates = Coordinates.of(design)
        self.X = self.coordinates.X
        self.y_exponent = int(np.frexp(np.abs(y).max())[1])
        self.y, self.weight = np.ldexp(y, -self.y_exponent), weight / weight.max()
        self.fit = Fit(self.X, self.y, self.weight)
        self.factors = find_factors(self.X)
        self.most_removed = len(y) - self.fit.span.Z.shape[1]
        self._spans: dict[tuple[bytes, float], tuple[Span, Floats] | None] = {}

    def refit(self, removed: Indices) -> Fit | None:
        weight = self.weight.copy()
        weight[removed] = 0
        with suppress(DependentColumnsError):
            return Fit(self.X, self.y, weight)
        return None

    @cached_property
    def dwarfing(self) -> tuple[Indices, Fit | None]:
        """Rows so far out that an update cannot remove them, and the fit without them."""
        is_far = self.fit.span.removed_gram.leverage > 1 - 100 * LOST
        for level in self.factors:
            is_far &= np.bincount(level)[level] > 1
        if len(sizes := np.abs(self.y[self.y != 0])):
            is_far |= np.abs(self.y) > 1e6 * np.median(sizes)
        rows = np.flatnonzero(is_far)
        return rows, self.refit(rows) if len(rows) else None

    def prepared(self, codes: list[Indices], cap: float) -> tuple[Span, Floats] | None:
        """The basis with cells for these rare levels and capped leverage, and each row's shrink."""
        key = (b"".join(code.tobytes() for code in codes), cap)
        if key in self._spans:
            prepared = self._spans.pop(key)
        else:
            prepared = None
            with suppress(DependentColumnsError):
                prepared = self._prepare(codes, cap)
        while len(self._spans) > max(2, min(CACHED_CELLS / self.X.size, 50)):
            del self._spans[next(iter(self._spans))]
        self._spans[key] = prepared
        return prepared

    def _prepare(self, codes: list[Indices], cap: float) -> tuple[Span, Floats] | None:
        label, shrink = crossed(self.factors, codes, len(self.X)), np.ones(len(self.X))
        if cap == np.inf:
            return Span(self.X, self.weight, label) if label.max() >= 0 else self.fit.span, shrink
        plain = self.prepared(codes, np.inf)
        if plain is None or not plain[0].Z.size:
            return None
        leverage = plain[0].removed_gram.leverage
        if not 1.05 * leverage.mean() < cap < min(leverage.max() / 1.1, 0.9):
            return None
        shrink = capping_weights(plain[0].Z, cap)
        return Span(self.X, self.weight * shrink, label), np.sqrt(shrink)
