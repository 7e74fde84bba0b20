"""The same programs through SCS, a general first-order solver."""

import time
from collections.abc import Iterator

import numpy as np
from scipy import sparse

from steadfit.core.arrays import Floats
from steadfit.sos.relaxation.program import Cone, Iterate, Program

# SCS reports only when it stops, so it runs in rounds, each starting where the last one ended.
# It adapts its scaling only in runs of over 100 iterations.
ITERATIONS_PER_ROUND = 150
MAX_ROUNDS = 100
ACCURACY = 1e-8
# The share of the program's spread that is taken off its cost: at first, and at least.
FIRST_MARGIN, LEAST_MARGIN = 1e-2, 1e-6
MARGIN_PER_ERROR = 100


def scs_solver(program: Program, deadline: float = np.inf) -> Iterator[Iterate]:
    """A `Solver`. Its variables are moments, in which the cones are sparse."""
    import scs

    lowered, margin = _Lowered(program), FIRST_MARGIN
    solver = scs.SCS(
        lowered.data,
        lowered.cone,
        eps_abs=ACCURACY,
        eps_rel=ACCURACY,
        max_iters=ITERATIONS_PER_ROUND,
        # This ends a round that would alone pass the deadline. To SCS, 0 means no limit.
        time_limit_secs=max(deadline - time.monotonic(), 1e-3) if deadline < np.inf else 0.0,
        verbose=False,
    )
    start: dict[str, Floats] = {}
    for _ in range(MAX_ROUNDS):
        if time.monotonic() > deadline:
            return
        solver.update(c=lowered.cost(margin))
        solution = solver.solve(warm_start=bool(start), **start)
        start, info = {name: solution[name] for name in "xys"}, solution["info"]
        if info["status_val"] == scs.SIGINT:  # SCS takes the signal for itself while it runs.
            raise KeyboardInterrupt
        if not all(np.isfinite(vector).all() for vector in start.values()):
            # Unbounded, because of the margin; or too early to tell.
            start, margin = {}, margin / 10
            if margin < LEAST_MARGIN:
                return
            continue
        point = lowered.iterate(solution["x"], solution["y"], info)
        yield point
        if info["status_val"] == scs.SOLVED and margin <= LEAST_MARGIN:
            return
        residual = max(point.infeasibility, info["gap"])
        margin = max(min(margin, MARGIN_PER_ERROR * residual), margin / 3, LEAST_MARGIN)


class _Lowered:
    """The program as ``minimise c'x`` subject to ``A x + s = b`` and ``s`` in SCS's cones."""

    def __init__(self, program: Program) -> None:
        self.program, part = program, program.rows
        assert part is not None
        self.part, n_rows = part, len(part.share)
        n_own = len(part.from_moments)
        self.cones = [(cone, 1) for cone in program.cones] + [(c, n_rows) for c in part.cones]

        # Turn the equations that sum the rows' weights into ones that sum their moments.
        self.mixing = np.eye(len(program.target))
        summed = slice(part.n_summed)
        self.mixing[summed, summed] = np.linalg.inv(part.from_moments[summed, summed])
        padding = len(program.target) - part.n_equations
        coupling = [
            _sparse(np.vstack([np.eye(part.n_summed, n_own), tied, np.zeros((padding, n_own))]))
            * share
            for share, loss in zip(part.share, part.loss, strict=True)
            for tied in [(part.tests.T * loss) @ part.from_moments]
        ]
        shared = _sparse(self.mixing @ program.shared_equations @ program.from_moments)
        blocks = [[shared, sparse.hstack(coupling)]]
        for cone in program.cones:
            blocks.append([-_entries(cone, cone.multiplier, program.from_moments), None])
        for cone in part.cones:
            if cone.multiplier.ndim == 1:
                copies = [_entries(cone, cone.multiplier, part.from_moments)] * n_rows
            else:
                copies = [_entries(cone, row, part.from_moments) for row in cone.multiplier]
            own = sparse.block_diag(copies)
            if cone.on == "kept":
                blocks.append([None, -own])
            else:
                whole = _entries(cone, cone.multiplier, part.marginal @ program.from_moments)
                blocks.append([-sparse.vstack([whole] * n_rows), own])
        A = sparse.bmat(blocks, format="csc")
        b, self.n_variables = np.zeros(A.shape[0]), A.shape[1]
        b[: len(program.target)] = self.mixing @ program.target
        self.data = {"A": A, "b": b, "c": self.cost(0)}
        sides = [cone.side for cone, copies in self.cones for _ in range(copies)]
        self.cone = {"z": len(program.target), "s": sides}

    def cost(self, margin: float) -> Floats:
        shared = (self.program.cost - margin * self.program.spread) @ self.program.from_moments
        return np.pad(shared, (0, self.n_variables - len(shared)))

    def iterate(self, x: Floats, y: Floats, info: dict[str, float]) -> Iterate:
        program, part = self.program, self.part
        shared, own = np.split(x, [len(program.from_moments)])
        sizes = [copies * cone.side * (cone.side + 1) // 2 for cone, copies in self.cones]
        prices, *packed = np.split(y, np.cumsum([len(program.target), *sizes[:-1]]))
        grams = [
            _unpacked(one, cone.side) for one, (cone, _) in zip(packed, self.cones, strict=True)
        ]
        shared = program.from_moments @ shared
        value = float(program.cost @ shared)
        return Iterate(
            shared=shared,
            prices=-prices @ self.mixing,
            grams=grams[: len(program.cones)],
            value=value,
            infeasibility=max(info["res_pri"], info["res_dual"]),
            gap=abs(value - info["dobj"]) / max(abs(value), 1e-3),
            own=own.reshape(len(part.share), -1) @ part.from_moments.T,
            row_grams=[gram / part.share[:, None, None] for gram in grams[len(program.cones) :]],
        )


def _sparse(matrix: Floats) -> sparse.csr_matrix:
    """Without the entries that are rounding error from the change of basis."""
    return sparse.csr_matrix(matrix * (np.abs(matrix) > 1e-10 * np.abs(matrix).max()))


def _entries(cone: Cone, multiplier: Floats, from_moments: Floats) -> sparse.csr_matrix:
    """Maps moments to the cone's matrix, packed as SCS wants: a triangle, with sqrt(2) off it."""
    rows, columns = np.triu_indices(cone.side)
    products = cone.basis[:, rows] * cone.basis[:, columns] * np.where(rows == columns, 1, 2**0.5)
    return _sparse((products.T * multiplier) @ from_moments)


def _unpacked(packed: Floats, side: int) -> Floats:
    rows, columns = np.triu_indices(side)
    values = packed.reshape(-1, len(rows)) / np.where(rows == columns, 1, 2**0.5)
    matrices = np.empty((len(values), side, side))
    matrices[:, rows, columns] = matrices[:, columns, rows] = values
    return matrices
