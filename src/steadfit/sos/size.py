"""How much memory a relaxation takes, and so which solver can have it."""

from dataclasses import dataclass

from steadfit.core.errors import InputError
from steadfit.sos import admm, interior_point, scs_solver
from steadfit.sos.forms import form_count
from steadfit.sos.program import Solver

MEMORY_LIMIT = 4e9
SOLVERS: dict[str, Solver] = {
    "interior-point": interior_point.interior_point,
    "admm": admm.admm,
    "scs": scs_solver.scs_solver,
}
# An interior-point step costs about n_rows * n_nodes ** 3. Past this, ADMM's cheap steps win.
MOST_INTERIOR_POINT_WORK = 1e9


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

    def solver(self, name: str) -> str:
        """The solver that ``name`` stands for, which for "auto" is the quicker that applies."""
        if name != "auto":
            return name
        is_large = self.n_rows * self.n_nodes**3 > MOST_INTERIOR_POINT_WORK
        is_large |= self.memory("interior-point") > MEMORY_LIMIT
        return "admm" if is_large and not self.is_absolute else "interior-point"

    def fits(self, name: str) -> bool:
        return self.memory(self.solver(name)) <= MEMORY_LIMIT

    def check(self, name: str) -> None:
        """Refuse a program that would not fit in memory."""
        if self.fits(name):
            return
        needed = self.memory(self.solver(name))
        rows = f" and {self.n_rows:,} distinct rows" if self.n_rows else ""
        raise InputError(
            f"The relaxation of order {self.order} for {self.n_coefficients:,} coefficients{rows} "
            f"has {self.n_nodes:,} variables for each row, and needs "
            f"{'about' if self.n_rows else 'over'} {needed / 1e9:,.1f} GB; the limit is "
            f"{MEMORY_LIMIT / 1e9:g} GB. Use {'order 2, ' * (self.order > 2)}fewer features or "
            "rows, or RobustRegressor with certify."
        )
