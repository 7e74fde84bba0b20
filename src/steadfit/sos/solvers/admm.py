"""The alternating direction method of multipliers, for programs with squared loss.

Each cone holds one matrix ``W = Z - Y / stiffness``, whose positive and negative parts are its
slack and its multiplier. An iteration splits every ``W``, and then finds the variables whose
matrices come nearest to ``Z + Y / stiffness`` under the equations. All rows have the same cones, so
that step has a closed form, and the cost is that of the small eigendecompositions.
"""

import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from joblib import cpu_count
from scipy.linalg import lu_factor, lu_solve

from steadfit.core.arrays import Floats, runs
from steadfit.sos.relaxation.program import Cone, Iterate, Program, RowPart
from steadfit.sos.solvers.stacks import split

ITERATIONS_PER_ROUND = 25
MAX_ROUNDS = 80
ACCURACY = 1e-6
OVER_RELAXATION = 1.6
# A row's kept side is stiffer than this by the row's size, as its multipliers are that much larger.
STIFFNESS, SHARED_STIFFNESS = 20.0, 2.0
GROUP_CELLS = 2**16
# The share of the program's spread that is taken off its cost, and its fall in each round.
FIRST_MARGIN, MARGIN_FALL = 1e-2, 1.3


def admm(program: Program, deadline: float = np.inf) -> Iterator[Iterate]:
    """A `Solver` that starts from the program's guess, and yields after each round."""
    with ThreadPoolExecutor(cpu_count()) as pool:
        splitting = _Splitting(program, pool)
        for round_ in range(MAX_ROUNDS):
            for _ in range(ITERATIONS_PER_ROUND):
                splitting.step(margin=FIRST_MARGIN / MARGIN_FALL**round_)
                if is_late := time.monotonic() > deadline:
                    break
            yield (point := splitting.iterate())
            if is_late or point.error < ACCURACY:
                return


def _kernel(cones: Sequence[Cone]) -> Floats:
    """The Hessian, in the node weights, of half the squared norm of the cones' matrices."""
    return np.sum(
        [(c.basis @ c.basis.T) ** 2 * np.outer(c.multiplier, c.multiplier) for c in cones], axis=0
    )


class _Side:
    """The copies of some ``cones`` that share their weights, each with its own ``stiffness``."""

    def __init__(self, cones: Sequence[Cone], weights: Floats, stiffness: Floats) -> None:
        self.cones, self.stiffness = cones, stiffness
        self.slacks = [cone.matrices(weights) for cone in cones]
        self.pushes = [np.zeros_like(slack) for slack in self.slacks]
        self.mismatch = np.zeros(len(weights))

    @property
    def grams(self) -> list[Floats]:
        return [push * self.stiffness[:, None, None] for push in self.pushes]

    def stiffen(self, stiffness: Floats) -> None:
        self.pushes = [gram / stiffness[:, None, None] for gram in self.grams]
        self.stiffness = stiffness

    def aim(self) -> Floats:
        """The values at the nodes of ``Z + Y / stiffness``."""
        parts = zip(self.cones, self.slacks, self.pushes, strict=True)
        return np.asarray(sum(cone.values(slack + push) for cone, slack, push in parts))

    def move(self, weights: Floats) -> None:
        self.mismatch = np.zeros(len(weights))
        for index, cone in enumerate(self.cones):
            step = cone.matrices(weights) - self.slacks[index]
            self.mismatch += self.stiffness * np.einsum("nij,nij->n", step, step)
            moved = self.slacks[index] - self.pushes[index] + OVER_RELAXATION * step
            self.slacks[index], self.pushes[index] = split(moved)


class _Group:
    """Some rows. With stiffnesses ``k`` and ``d`` on their two sides, row i's variables are

    ``v = (H (k aim_kept - d aim_dropped + C' prices) + d z) / (k + d)``,

    where ``H`` is the ``inverse`` of the cones' kernel and ``z`` is the shared marginal.
    """

    def __init__(self, program: Program, part: RowPart, rows: slice, inverse: Floats) -> None:
        assert program.guess is not None
        self.part, self.rows, self.inverse, self.share = part, rows, inverse, part.share[rows]
        marginal = part.marginal @ program.guess.shared
        stiffness = np.full(len(self.share), STIFFNESS)
        self.own = np.outer(program.guess.kept[rows], marginal)
        self.kept, self.dropped = (
            _Side([cone for cone in part.cones if cone.on == on], weights, stiffness)
            for on, weights in (("kept", self.own), ("dropped", marginal - self.own))
        )
        balance = part.priced(program.guess.prices, rows) @ inverse / STIFFNESS
        for index, cone in enumerate(self.kept.cones):
            self.dropped.pushes[index], self.kept.pushes[index] = split(cone.matrices(balance))
        self.kept.stiffen(STIFFNESS * part.size[rows])

    def reduce(self) -> Floats:
        """These rows' pull on the marginal, and their part of the equations if all else were 0."""
        k, d = self.kept.stiffness[:, None], self.dropped.stiffness[:, None]
        kept, dropped = self.kept.aim(), self.dropped.aim()
        self.free = (k * kept - d * dropped) / (k + d) @ self.inverse
        pull = self.share @ (k * d / (k + d) * (kept + dropped))
        return np.append(pull, self.part.contribution(self.free, self.rows))

    def move(self, marginal: Floats, prices: Floats) -> Floats:
        k, d = self.kept.stiffness[:, None], self.dropped.stiffness[:, None]
        priced = self.part.priced(prices, self.rows) @ self.inverse
        self.own = self.free + (priced + d * marginal) / (k + d)
        self.kept.move(self.own)
        self.dropped.move(marginal - self.own)
        return self.reduce()


class _Splitting:
    def __init__(self, program: Program, pool: ThreadPoolExecutor) -> None:
        assert program.rows is not None
        assert program.guess is not None
        self.program, self.part, self.pool = program, program.rows, pool
        self.kernel = _kernel([cone for cone in self.part.cones if cone.on == "kept"])
        self.inverse = np.linalg.inv(self.kernel).astype(np.float64)
        self.side = _Side(program.cones, program.guess.shared[None], np.array([SHARED_STIFFNESS]))
        n_rows = len(self.part.share)
        size = max(min(GROUP_CELLS // self.part.cones[0].side ** 2, -(-n_rows // cpu_count())), 1)
        self.groups = [
            _Group(program, self.part, rows, self.inverse) for rows in runs(n_rows, size)
        ]
        self.reduced = np.sum(list(self.pool.map(_Group.reduce, self.groups)), axis=0)
        self.factors = lu_factor(self._system())

    def _system(self) -> Floats:
        """The equations for the shared variables and the prices, with the rows eliminated."""
        program, part, inverse = self.program, self.part, self.inverse
        k, d = STIFFNESS * part.size, STIFFNESS
        give = part.share / (k + d)
        mean_loss, second = give @ part.loss, (part.loss.T * give) @ part.loss
        across = (inverse * mean_loss) @ part.tests
        coupled = slice(part.n_equations)
        corner = np.zeros((len(program.target),) * 2)
        corner[coupled, coupled] = np.block(
            [
                [give.sum() * inverse, across],
                [across.T, part.tests.T @ (inverse * second) @ part.tests],
            ]
        )
        equations = program.shared_equations.copy()
        followed = np.vstack([give.sum() * np.eye(len(inverse)), part.tests.T * mean_loss])
        equations[coupled] += d * followed @ part.marginal
        hessian = SHARED_STIFFNESS * _kernel(program.cones)
        hessian += d * (give @ k) * part.marginal.T @ self.kernel @ part.marginal
        return np.block([[hessian, -equations.T], [equations, corner]])

    def step(self, margin: float) -> None:
        program, n_nodes = self.program, len(self.inverse)
        force = SHARED_STIFFNESS * self.side.aim()[0] + self.reduced[:n_nodes] @ self.part.marginal
        force -= program.cost - margin * program.spread
        unmet = program.target.copy()
        unmet[: self.part.n_equations] -= self.reduced[n_nodes:]
        solution = lu_solve(self.factors, np.append(force, unmet))
        self.shared, self.prices = np.split(solution, [len(force)])
        marginal = self.part.marginal @ self.shared
        parts = self.pool.map(lambda group: group.move(marginal, self.prices), self.groups)
        self.side.move(self.shared[None])
        self.reduced = np.sum(list(parts), axis=0)

    def iterate(self) -> Iterate:
        program, groups = self.program, self.groups
        value = float(program.cost @ self.shared)
        mismatch = sum(g.share @ (g.kept.mismatch + g.dropped.mismatch) for g in groups)
        by_cone = zip(*(group.kept.grams + group.dropped.grams for group in groups), strict=True)
        return Iterate(
            self.shared,
            self.prices,
            self.side.grams,
            value,
            infeasibility=float(np.sqrt(mismatch + self.side.mismatch[0])),
            gap=abs(value - program.target @ self.prices) / max(abs(value), 1e-3),
            own=np.concatenate([group.own for group in groups]),
            row_grams=[np.concatenate(same) for same in by_cone],
        )
