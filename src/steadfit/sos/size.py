"""How much memory a relaxation takes, and so which solver can have it."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from steadfit.core.errors import InputError
from steadfit.sos.relaxation.forms import form_count
from steadfit.sos.relaxation.program import Iterate, Program, Solver
from steadfit.sos.solvers import admm, interior_point, scs_solver

MEMORY_LIMIT = 4e9
SOLVERS: dict[str, Solver] = {
    "interior-point": interior_point.interior_point,
    "admm": admm.admm,
    "scs": scs_solver.scs_solver,
}
# An interior-point step costs about n_rows * n_nodes ** 3. Past this, at each order, ADMM's cheap
# steps usually win. Order 2 is often near collapse, where they are slow to prove anything.
MOST_INTERIOR_POINT_WORK = {2: 1e9, 4: 5e7, 6: 5e7}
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

    def solver(self, name: str) -> Solver:
        """The solver that ``name`` stands for.

        Heavy tails and rare categories can keep ADMM from any proof. So where "auto" starts with
        it, it has as long as the interior-point method would take, and then that takes over.
        """
        first = self._first_solver(name)
        if name != "auto" or first != "admm" or not self.fits("interior-point"):
            return SOLVERS[first]

        def in_turn(program: Program, deadline: float) -> Iterator[Iterate]:
            rounds = max(self.n_nodes // NODES_PER_ADMM_ROUND, 1)
            yield from islice(SOLVERS["admm"](program, deadline), rounds)
            yield from SOLVERS["interior-point"](program, deadline)

        return in_turn

    def _first_solver(self, name: str) -> str:
        if name != "auto":
            return name
        is_large = self.n_rows * self.n_nodes**3 > MOST_INTERIOR_POINT_WORK[self.order]
        is_large |= self.memory("interior-point") > MEMORY_LIMIT
        return "admm" if is_large and not self.is_absolute else "interior-point"

    def fits(self, name: str) -> bool:
        return self.memory(self._first_solver(name)) <= MEMORY_LIMIT

    def check(self, name: str) -> None:
        """Refuse a program that would not fit in memory."""
        if self.fits(name):
            return
        needed = self.memory(self._first_solver(name))
        rows = f" and {self.n_rows:,} distinct rows" if self.n_rows else ""
        raise InputError(
            f"The relaxation of order {self.order} for {self.n_coefficients:,} coefficients{rows} "
            f"has {self.n_nodes:,} variables for each row, and needs "
            f"{'about' if self.n_rows else 'over'} {needed / 1e9:,.1f} GB; the limit is "
            f"{MEMORY_LIMIT / 1e9:g} GB. Use {'order 2, ' * (self.order > 2)}fewer features or "
            "rows, or RobustRegressor with certify."
        )
