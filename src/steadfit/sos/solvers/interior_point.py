"""A primal-dual interior-point method whose cost is linear in the rows.

Each step eliminates the rows' variables, in threads, and solves one dense system in the shared
variables and the prices. The step is Mehrotra's: a predictor, and then a corrector.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import TypeVar

import numpy as np
from joblib import cpu_count
from scipy.linalg.lapack import dgetrf, dgetrs

from steadfit.core.arrays import TINY, Floats, runs
from steadfit.sos.relaxation.program import Iterate, Program
from steadfit.sos.solvers.central_path import ConeStack, RowGroup

Item = TypeVar("Item")
Result = TypeVar("Result")

MAX_STEPS = 150
ACCURACY = 1e-7
# The last digits take few steps, and make the first moments accurate, so a proof waits for them.
CLOSE = 1e-5
# A group's Hessians take this many doubles: 2 MB stays in cache, and repays NumPy's overhead.
GROUP_CELLS = 2**18
START = 10.0
LEAD, CAUTIOUS_CENTRING = 1e-3, 0.1


def interior_point(program: Program, deadline: float = np.inf) -> Iterator[Iterate]:
    """A `Solver`. It ends early if rounding makes a matrix indefinite, or a step overflows."""
    endings = TimeoutError, FloatingPointError, np.linalg.LinAlgError
    with ThreadPoolExecutor(cpu_count()) as pool, suppress(*endings):
        path, short_steps = _Path(program, pool, deadline), 0
        for _ in range(MAX_STEPS):
            short_steps = short_steps + 1 if path.step() < 0.02 else 0
            yield (point := path.iterate())
            if point.error < ACCURACY or short_steps == 5:
                return


class _Path:
    def __init__(self, program: Program, pool: ThreadPoolExecutor, deadline: float) -> None:
        self.program, self.pool, self.deadline = program, pool, deadline
        self.shared, self.prices = np.zeros(len(program.cost)), np.zeros(len(program.target))
        one = np.ones(1)
        self.cones = [ConeStack(cone, slice(1), one, one, START * one) for cone in program.cones]
        self.groups: list[RowGroup] = []
        self.marginal = np.zeros((0, len(self.shared)))
        if (part := program.rows) is not None:
            self.marginal = part.marginal
            size = max(GROUP_CELLS // len(part.marginal) ** 2, 1)
            self.groups = [RowGroup(part, rows, START) for rows in runs(len(part.share), size)]
        self.stacks = self.cones + [stack for group in self.groups for stack in group.stacks]
        self.degree = sum(stack.share.sum() * stack.cone.side for stack in self.stacks)
        self.n_reduced = len(self.marginal) + (0 if part is None else part.n_equations)
        # The shares of the starting point's primal and dual infeasibility that remain.
        self.unmet, self.first = np.ones(2), self._complementarity()

    @np.errstate(over="raise", invalid="raise")
    def step(self) -> float:
        """Move along the path, and return the longer of the primal and dual step lengths."""
        self._factor()
        now = self._complementarity()
        primal, dual = self._plan(0, solves=1, reach=1)
        shrinkage = min(self._complementarity(primal, dual) / now, 1)
        centring = max(shrinkage, 0.05) ** max(1, 3 * min(primal, dual) ** 2)
        # A proof pays for dual infeasibility out of the complementarity, so that must fall first.
        if self.unmet[1] > LEAD * now / self.first:
            centring = max(centring, CAUTIOUS_CENTRING)
        level = centring * now / self.degree
        primal, dual = self._plan(level, solves=2, reach=0.9 + 0.08 * min(primal, dual))
        self.shared = self.shared + primal * self.shared_step
        self.prices = self.prices + dual * self.price_step
        for group in self.groups:
            group.own = group.own + primal * group.step
        for stack in self.stacks:
            stack.advance(primal, dual)
        self.unmet *= [1 - primal, 1 - dual]
        return max(primal, dual)

    @np.errstate(over="raise", invalid="raise")
    def iterate(self) -> Iterate:
        program = self.program
        value, promised = float(program.cost @ self.shared), float(program.target @ self.prices)
        gap = max(abs(value - promised), self._complementarity()) / max(abs(value), 1e-3)
        grams = [stack.gram for stack in self.cones]
        unmet = program.shared_equations @ self.shared - program.target
        own, row_grams = np.zeros((0, 0)), []
        if program.rows is not None:
            own = np.concatenate([group.own for group in self.groups])
            unmet[: program.rows.n_equations] += program.rows.contribution(own)
            by_cone = zip(*(group.stacks for group in self.groups), strict=True)
            row_grams = [np.concatenate([stack.gram for stack in same]) for same in by_cone]
        infeasibility = max(*self.unmet, np.abs(unmet).max() / (1 + np.abs(self.shared).max()))
        is_close = max(gap, infeasibility) < CLOSE
        return Iterate(
            self.shared, self.prices, grams, value, infeasibility, gap, own, row_grams, is_close
        )

    def _each(self, work: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
        @np.errstate(over="raise", invalid="raise")  # A thread does not inherit its caller's.
        def unless_late(item: Item) -> Result:
            if time.monotonic() > self.deadline:
                raise TimeoutError
            return work(item)

        return (self.pool.map if len(self.groups) > 1 else map)(unless_late, items)

    def _complementarity(self, primal: float = 0, dual: float = 0) -> float:
        return sum(stack.complementarity(primal, dual) for stack in self.stacks)

    def _factor(self) -> None:
        marginal, n_nodes = self.marginal, len(self.marginal)
        weights = marginal @ self.shared
        parts = self._each(lambda group: group.factor(weights), self.groups)
        reduced = sum(parts, np.zeros((self.n_reduced, self.n_reduced)))
        n_coupling = self.n_reduced - n_nodes
        hessian = sum(stack.linearize(self.shared[None])[0] for stack in self.cones)
        hessian += marginal.T @ reduced[:n_nodes, :n_nodes] @ marginal
        equations = -self.program.shared_equations
        equations[:n_coupling] += reduced[n_nodes:, :n_nodes] @ marginal
        corner = np.zeros((len(equations), len(equations)))
        corner[:n_coupling, :n_coupling] = reduced[n_nodes:, n_nodes:]
        system = np.block([[hessian, equations.T], [equations, corner]])
        self.balance = 1 / np.sqrt(np.abs(system).max(axis=1) + TINY)
        *self.factors, singular = dgetrf(system * np.outer(self.balance, self.balance))
        if singular or not np.isfinite(system).all():
            raise np.linalg.LinAlgError

    def _plan(self, level: float, *, solves: int, reach: float) -> Floats:
        """Plan a step towards ``level``, and return how far its primal and dual parts may go."""
        self.shared_step, self.price_step = np.zeros_like(self.shared), np.zeros_like(self.prices)
        owners: list[ConeStack | RowGroup] = [*self.cones, *self.groups]
        list(self._each(lambda owner: owner.aim(level), owners))
        # A second solve removes the first one's rounding error, which a proof would pay for.
        for _ in range(solves):
            self._add_to_step()
        descents = np.max(list(self._each(ConeStack.descents, self.stacks)), axis=0)
        return reach / np.maximum(descents, reach)

    def _add_to_step(self) -> None:
        program, n_nodes = self.program, len(self.marginal)
        prices = self.prices + self.price_step
        parts = self._each(lambda group: group.reduce(prices), self.groups)
        reduced = sum(parts, np.zeros(self.n_reduced))
        force = sum(stack.values(stack.gram + stack.gram_step)[0] for stack in self.cones)
        force += prices @ program.shared_equations + reduced[:n_nodes] @ self.marginal
        excess = program.shared_equations @ (self.shared + self.shared_step) - program.target
        excess[: self.n_reduced - n_nodes] += reduced[n_nodes:]
        right = self.balance * np.append(force - program.cost, excess)
        solution = self.balance * dgetrs(*self.factors, right)[0]
        change, price_change = np.split(solution, [len(self.shared)])
        self.shared_step += change
        self.price_step += price_change
        for stack in self.cones:
            stack.add_to_step(change[None])
        weights = self.marginal @ change
        list(self._each(lambda group: group.add_to_step(weights, price_change), self.groups))
