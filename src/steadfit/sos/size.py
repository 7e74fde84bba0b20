"""How much memory and time a relaxation takes, and so which solver can have it."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from steadfit.sos.relaxation.forms import form_count
from steadfit.sos.relaxation.program import Iterate, Program, Solver
from steadfit.sos.solvers import admm, interior_point, scs_solver

MEMORY_LIMIT = 4e9
SOLVERS: dict[str, Solver] = {
    "interior-point": interior_point.interior_point,
    "admm": admm.admm,
    "scs": scs_solver.scs_solver,
}
# An interior-point step costs about n_rows * n_nodes ** 3. Past this, ADMM's cheap steps win.
MOST_INTERIOR_POINT_WORK = 5e7
# A whole interior-point solve takes about as long as one round of ADMM for every this many nodes.
NODES_PER_ADMM_ROUND = 6


@dataclass(frozen=True)
class Size:
    """The shape of a relaxation. ``n_rows`` counts distinct rows."""

    n_rows: int
    n_coefficients: int
    order: int
    is_absolute: bool
    has_ball: bool

    def _count(self, degree: int) -> int:
        return form_count(self.n_coefficients + 1, degree)

    @property
    def n_nodes(self) -> int:
        """The number of variables that each row has."""
        return self._count(self.order) + self.is_absolute * self._count(self.order - 2)

    def memory(self, solver: str) -> float:
        """About the most bytes that ``solver`` and the proof hold at once."""
        side, smaller = self._count(self.order // 2), self._count(self.order // 2 - 1)
        cells = 2 * side**2 + 2 * (self.has_ball + self.is_absolute) * smaller**2
        nodes = self.n_nodes
        per_row = {
            "interior-point": nodes**2 + 16 * cells + 12 * nodes,
            "admm": 10 * cells + 12 * nodes,
            "scs": 60 * cells + 10 * nodes * self._count(self.order - 2),
        }[solver]
        return 8.0 * (self.n_rows * per_row + 45 * nodes**2 + 4 * nodes * cells)

    @property
    def seconds(self) -> float:
        """Very roughly, what the interior-point method takes on one core."""
        return 1.2e-4 * self.n_rows * self.n_nodes * (1 + (self.n_nodes / 300) ** 2)

    def solver(self, name: str, *, is_loose: bool) -> Solver | None:
        """The solver that ``name`` stands for, or None if it lacks the memory.

        ADMM soon verifies a tight relaxation, but is slow on one that ``is_loose``, and heavy
        tails and rare categories can keep it from any proof. So where "auto" starts with it, it
        has as long as the interior-point method would take, and then that takes over.
        """
        names = ["interior-point", *["admm"] * (not self.is_absolute)] if name == "auto" else [name]
        able = [SOLVERS[one] for one in names if self.memory(one) <= MEMORY_LIMIT]
        if len(able) < 2 or is_loose or self.n_rows * self.n_nodes**3 <= MOST_INTERIOR_POINT_WORK:
            return able[0] if able else None

        def in_turn(program: Program, deadline: float) -> Iterator[Iterate]:
            rounds = max(self.n_nodes // NODES_PER_ADMM_ROUND, 1)
            yield from islice(SOLVERS["admm"](program, deadline), rounds)
            yield from SOLVERS["interior-point"](program, deadline)

        return in_turn
