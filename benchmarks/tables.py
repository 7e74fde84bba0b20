"""Real tables, as they are and with realistic mistakes, beside the peers.

A real table has no true coefficients, so a fit is compared with two fits to the undamaged table
that belong to none of the robust tools: least squares, and Tukey's bisquare at 95% efficiency,
started from Huber's fit. Any blend of the two is accepted. A fit's distance is the root mean square
gap between its fitted values and the nearest blend's, over the undamaged rows, in robust scales
(the normalised median absolute residual of the bisquare fit). Both references can be pulled by a
table's own leverage points, so a large distance shows disagreement, and not always a fault.

Untouched tables: each tool's distance, and how far its fitted values move, at most, over three
refits that each leave out a random 1% of the rows. A tool fails on a table if any of the four fits
ends in an error, and that table is then left out of the tool's other figures.

Damaged tables: the error is the distance, capped at 3 so that one ruined fit cannot decide a mean.
A failure costs 3.
"""

from dataclasses import dataclass

import numpy as np
import statsmodels.api as sm
from mistakes import MISTAKES
from real_tables import TO_DAMAGE, regressions
from tools import PYTHON_TOOLS, Problem, available_tools, fit_all, fit_quietly, print_table

REFITS, DRAWS = 3, 4
FAR, CAP = 0.1, 3.0


@dataclass(frozen=True)
class Reference:
    """An undamaged sample, with its fitted values by least squares and by the bisquare."""

    X: np.ndarray
    y: np.ndarray
    least_squares: np.ndarray
    bisquare: np.ndarray
    scale: float

    @classmethod
    def of(cls, regression):
        X, y = regression.arrays()
        design, norms = sm.add_constant(X), sm.robust.norms
        # The default stopping rule depends on the response's units, and can stop too soon.
        stop = {"maxiter": 200, "conv": "weights"}
        huber = sm.RLM(y, design, norms.HuberT()).fit(**stop)
        bisquare = sm.RLM(y, design, norms.TukeyBiweight()).fit(start_params=huber.params, **stop)
        return cls(X, y, sm.OLS(y, design).fit().predict(), bisquare.predict(), bisquare.scale)

    def fitted(self, coef):
        return coef[0] + self.X @ coef[1:]

    def size(self, gaps):
        return np.sqrt(np.mean(gaps**2)) / self.scale

    def distance(self, coef):
        gaps, span = self.fitted(coef) - self.least_squares, self.bisquare - self.least_squares
        return self.size(gaps - np.clip(gaps @ span / (span @ span), 0, 1) * span)

    def subsamples(self):
        """All rows, and then ``REFITS`` samples that each lack 1% of them, rounded up."""
        rng, n = np.random.default_rng(0), len(self.y)
        yield self.X, self.y
        for _ in range(REFITS):
            kept = rng.permutation(n) >= n / 100
            yield self.X[kept], self.y[kept]


def coefficients(tool, samples):
    """For each ``(X, y)``, the intercept and then the slopes; NaN if the fit failed."""
    return [fit[1:] for fit in fit_all(tool, [Problem(X, y, X, y) for X, y in samples])]


def distances_and_moves(tool, references):
    """An array of shape (n_references, 2)."""
    fits = iter(coefficients(tool, [sample for one in references for sample in one.subsamples()]))
    figures = []
    for one in references:
        whole, *refits = (next(fits) for _ in range(1 + REFITS))
        moves = [one.size(one.fitted(refit - whole)) for refit in refits]
        figures.append([one.distance(whole), np.max(moves)])
    return np.array(figures)


def untouched_row(tool, references):
    figures = distances_and_moves(tool, references)
    failed, cells = np.isnan(figures).any(axis=1), [tool]
    for values in figures[~failed].T:
        cells += [f"{np.median(values):.3f}", str(np.sum(values > FAR)), f"{values.max():.2f}"]
    return [*cells, str(failed.sum())]


def print_untouched(tools):
    references = [Reference.of(regression) for regression in regressions()]
    sizes = [len(one.y) for one in references]
    title = f"{len(sizes)} untouched regressions of {min(sizes)} to {max(sizes):,} rows"
    spread = [f"over {FAR}", "largest"]
    header = ["tool", "median distance", *spread, "median move", *spread, "failures"]
    print_table(title, header, (untouched_row(tool, references) for tool in tools))
    kinds = [fit_quietly(PYTHON_TOOLS["steadfit"](), one.X, one.y).fit_kind_ for one in references]
    print(f"\nsteadfit returned its cautious fit on {kinds.count('cautious')} of them.")


def damaged_rows(tools):
    chosen, rng = regressions(TO_DAMAGE), np.random.default_rng(0)
    references, means, failures = [Reference.of(one) for one in chosen], [], 0
    for kind, damage in MISTAKES.items():
        draws = 1 if kind == "none" else DRAWS
        samples = [damage(one, rng) for one in chosen * draws]
        errors = np.array(
            [
                list(map(Reference.distance, references * draws, coefficients(tool, samples)))
                for tool in tools
            ]
        )
        failures += np.isnan(errors).sum(axis=1)
        means.append(np.fmin(errors, CAP).mean(axis=1))
        yield [kind, *(f"{mean:.2f}" for mean in means[-1])]
    yield ["mean of the above", *(f"{mean:.2f}" for mean in np.mean(means, axis=0))]
    yield ["failures", *map(str, failures)]


def main():
    has_r = "lmrob" in available_tools()
    r_tools = ["lmrob", "lmrob, KS2014", "ltsReg"] if has_r else []
    print_untouched(["steadfit", "Huber, scaled", *r_tools])
    tools = ["steadfit", "steadfit, cells", "least squares", "Huber, scaled"]
    tools += ["lmrob", "ltsReg"] if has_r else []
    title = f"Mean error on {len(TO_DAMAGE)} tables, with {DRAWS} draws of each mistake"
    print_table(title, ["mistake", *tools], damaged_rows(tools))


if __name__ == "__main__":
    main()
