"""Stacks of cones on their way along the central path, and their parts of a Newton step.

Each cone has a slack ``S`` and a multiplier ``Y``, both positive definite, and the path is
``S Y = level * I``. The direction is the one known as HKM:
``dY = sym(inv(S) (level I - dS Y - second order)) - Y``.
"""

import numpy as np

from steadfit.core.arrays import Floats
from steadfit.sos.relaxation.program import Cone, RowPart
from steadfit.sos.solvers.stacks import inverse_factor, steepest_descent, symmetric


class ConeStack:
    """The copies of one cone in some ``rows``, each weighing ``share``."""

    slack_step: Floats
    gram_step: Floats

    def __init__(self, cone: Cone, rows: slice, share: Floats, slack: Floats, gram: Floats) -> None:
        self.cone, self.rows, self.share = cone, rows, share
        identity = np.eye(cone.side)
        self.slack, self.gram = slack[:, None, None] * identity, gram[:, None, None] * identity

    def values(self, grams: Floats) -> Floats:
        return self.cone.values(grams, self.rows)

    def linearize(self, weights: Floats) -> Floats:
        """Prepare a step from these node ``weights``, and return the Hessians in them."""
        self.mismatch = self.cone.matrices(weights, self.rows) - self.slack
        self.slack_root, self.gram_root = inverse_factor(self.slack), inverse_factor(self.gram)
        self.inverse = self.slack_root.mT @ self.slack_root
        basis = self.cone.basis
        scaled = basis * self.cone.for_rows(self.rows)[..., None]
        hessians = scaled @ self.inverse @ scaled.mT
        hessians *= ((basis @ self.gram).reshape(-1, self.cone.side) @ basis.T).reshape(
            hessians.shape
        )
        return hessians

    def aim(self, level: float) -> None:
        """The step if the weights stay put. With a ``level``, it corrects the one before it."""
        product = self.mismatch @ self.gram
        if level:
            product += self.slack_step @ self.gram_step - level * np.eye(self.cone.side)
        self.slack_step = self.mismatch.copy()
        self.gram_step = -symmetric(self.inverse @ product) - self.gram

    def response(self, change: Floats) -> tuple[Floats, Floats]:
        """How far a change of the weights raises the slack and lowers the multiplier."""
        rise = self.cone.matrices(change, self.rows)
        return rise, symmetric(self.inverse @ rise @ self.gram)

    def add_to_step(self, change: Floats) -> None:
        rise, fall = self.response(change)
        self.slack_step += rise
        self.gram_step -= fall

    def descents(self) -> Floats:
        """Reciprocals of the longest primal and dual steps that stay within the cone."""
        pairs = (self.slack_root, self.slack_step), (self.gram_root, self.gram_step)
        return np.array([steepest_descent(root @ step @ root.mT) for root, step in pairs])

    def complementarity(self, primal: float = 0, dual: float = 0) -> float:
        """The weighted sum of ``<S, Y>``, after steps of these lengths if any."""
        slack = self.slack + primal * self.slack_step if primal else self.slack
        gram = self.gram + dual * self.gram_step if dual else self.gram
        return float(self.share @ np.einsum("nij,nij->n", slack, gram))

    def advance(self, primal: float, dual: float) -> None:
        self.slack = self.slack + primal * self.slack_step
        self.gram = self.gram + dual * self.gram_step


class RowGroup:
    """Some rows' variables and cones. It eliminates them from the Newton system.

    Row i's equation is ``(P + R) dv - R dz - C' dprices = f``, where ``P`` and ``R`` are the
    Hessians of its kept and dropped cones, and ``z`` is the shared marginal.
    """

    def __init__(self, part: RowPart, rows: slice, start: float) -> None:
        self.part, self.rows, self.share = part, rows, part.share[rows]
        self.own = np.zeros_like(part.loss[rows])
        size, ones = part.size[rows], np.ones(len(self.share))
        self.kept, self.dropped = (
            [
                ConeStack(cone, rows, self.share, 1 / scale, start * scale)
                for cone in part.cones
                if cone.on == on
            ]
            for on, scale in (("kept", size), ("dropped", ones))
        )
        self.stacks = self.kept + self.dropped

    def factor(self, marginal: Floats) -> Floats:
        """These rows' part of the reduced matrix, ``diag(R, 0) - [R C']' inv(P + R) [R C']``."""
        part, n_nodes = self.part, self.own.shape[1]
        kept = sum(stack.linearize(self.own) for stack in self.kept)
        dropped = sum(stack.linearize(marginal - self.own) for stack in self.dropped)
        self.root = inverse_factor(np.asarray(kept + dropped))
        root = self.root * np.sqrt(self.share)[:, None, None]
        sides = [
            root @ dropped,
            root[:, :, : part.n_summed],
            root @ (part.loss[self.rows, :, None] * part.tests),
        ]
        stacked = np.concatenate(sides, axis=2).reshape(-1, n_nodes + part.n_equations)
        reduced = -(stacked.T @ stacked)
        reduced[:n_nodes, :n_nodes] += np.tensordot(self.share, dropped, 1)
        return reduced

    def aim(self, level: float) -> None:
        self.step = np.zeros_like(self.own)
        for stack in self.stacks:
            stack.aim(level)

    def reduce(self, prices: Floats) -> Floats:
        """What the planned step leaves unbalanced in the marginal's and the coupling equations."""
        kept, dropped = (
            sum(stack.values(stack.gram + stack.gram_step) for stack in stacks)
            for stacks in (self.kept, self.dropped)
        )
        self.force = kept - dropped + self.part.priced(prices, self.rows)
        drift = self._solve(self.force)
        pushed = self.share @ (dropped + self._dropped_hessian(drift))
        return np.append(pushed, self.part.contribution(self.own + self.step + drift, self.rows))

    def add_to_step(self, marginal_change: Floats, price_change: Floats) -> None:
        pull = self._dropped_hessian(marginal_change[None])
        change = self._solve(self.force + pull + self.part.priced(price_change, self.rows))
        self.step += change
        for stack in self.kept:
            stack.add_to_step(change)
        for stack in self.dropped:
            stack.add_to_step(marginal_change - change)

    def _solve(self, force: Floats) -> Floats:
        return (force[:, None, :] @ self.root.mT @ self.root)[:, 0]

    def _dropped_hessian(self, change: Floats) -> Floats:
        return np.asarray(sum(stack.values(stack.response(change)[1]) for stack in self.dropped))
