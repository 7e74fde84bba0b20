"""Semidefinite programs in which many rows are coupled only through a few shared variables.

    minimise    cost' g
    subject to  shared_equations g + sum_i share_i C_i v_i = target,
                every cone's matrix is positive semidefinite.

``g`` is shared, and row ``i`` has its own ``v_i``. All variables are weights on nodes.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np

from steadfit.core.arrays import Floats


@dataclass(frozen=True)
class Cone:
    """The matrix ``sum_p weight_p multiplier_p basis_p basis_p'``: a moment or localising matrix.

    ``basis`` is (n_nodes, side). ``multiplier`` is (n_nodes,), or (n_rows, n_nodes) if it differs
    between rows. The weights are ``g`` if the cone is "shared". Otherwise each row has a copy of
    the cone, whose weights are ``v_i`` if "kept" and ``marginal @ g - v_i`` if "dropped".
    """

    on: Literal["shared", "kept", "dropped"]
    basis: Floats
    multiplier: Floats

    @property
    def side(self) -> int:
        return self.basis.shape[1]

    @cached_property
    def outer(self) -> Floats:
        return (self.basis[:, :, None] * self.basis[:, None, :]).reshape(len(self.basis), -1)

    def for_rows(self, rows: slice) -> Floats:
        return self.multiplier if self.multiplier.ndim == 1 else self.multiplier[rows]

    def matrices(self, weights: Floats, rows: slice = slice(None)) -> Floats:
        """From weights (n_copies, n_nodes) to matrices (n_copies, side, side)."""
        return ((weights * self.for_rows(rows)) @ self.outer).reshape(-1, self.side, self.side)

    def values(self, grams: Floats, rows: slice = slice(None)) -> Floats:
        """The adjoint: ``multiplier * basis' gram basis`` at each node."""
        return (grams.reshape(len(grams), -1) @ self.outer.T) * self.for_rows(rows)


@dataclass(frozen=True)
class RowPart:
    """The rows' part of a program. The ``share``s sum to 1.

    ``C_i v`` is the first ``n_summed`` entries of ``v``, followed by ``tests' (loss_i * v)``. These
    fill the first equations. ``size`` is each row's rough magnitude, for a starting point.
    ``from_moments`` maps a row's moments to its weights.
    """

    cones: list[Cone]
    share: Floats
    marginal: Floats
    n_summed: int
    tests: Floats
    loss: Floats
    size: Floats
    from_moments: Floats

    @property
    def n_equations(self) -> int:
        return self.n_summed + self.tests.shape[1]

    @property
    def moment_cones(self) -> tuple[int, int]:
        """Where the kept and the dropped moment matrix stand among the ``cones``: each first."""
        return 0, [cone.on for cone in self.cones].index("dropped")

    def contribution(self, own: Floats, rows: slice = slice(None)) -> Floats:
        """``sum_i share_i C_i own_i``."""
        share = self.share[rows]
        summed = share @ own[:, : self.n_summed]
        return np.concatenate([summed, share @ (self.loss[rows] * own) @ self.tests])

    def priced(self, prices: Floats, rows: slice = slice(None)) -> Floats:
        """``C_i' prices`` for each row."""
        values = self.loss[rows] * (self.tests @ prices[self.n_summed : self.n_equations])
        values[:, : self.n_summed] += prices[: self.n_summed]
        return values


@dataclass(frozen=True)
class Guess:
    """A start: row i's variables are ``kept[i]`` times the marginal of ``shared``."""

    shared: Floats
    kept: Floats
    prices: Floats


@dataclass(frozen=True)
class Program:
    """``from_moments`` maps shared moments to ``g``; the program is sparse in moments.

    ``spread' g`` grows with the moments. A solver whose multipliers end on the cones' boundary may
    take a little of it off the cost, which leaves them a margin for a proof to spend.
    """

    cost: Floats
    cones: list[Cone]
    shared_equations: Floats
    target: Floats
    from_moments: Floats
    rows: RowPart | None = None
    spread: Floats | float = 0.0
    guess: Guess | None = None


@dataclass(frozen=True)
class Iterate:
    """A solver's current point. Nothing in it is trusted until it has been verified.

    ``prices`` are the equations' multipliers. ``grams`` and ``row_grams`` are the cones', the
    latter per unit of share. ``infeasibility`` and ``gap`` are the solver's own relative measures.
    Verifying takes time, and the solver knows when it may be worth that.
    """

    shared: Floats
    prices: Floats
    grams: list[Floats]
    value: float
    infeasibility: float
    gap: float
    own: Floats = field(default_factory=lambda: np.zeros((0, 0)))
    row_grams: list[Floats] = field(default_factory=list)
    is_worth_verifying: bool = True

    @property
    def error(self) -> float:
        return max(self.gap, self.infeasibility)


Solver = Callable[[Program, float], Iterator[Iterate]]
"""Yields ever better points, until it can do no better or `time.monotonic` passes the deadline."""
