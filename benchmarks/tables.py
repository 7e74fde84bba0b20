"""Real tables, as they are and with 10% of their rows attacked, beside the peers.

There is no truth, so the error is the distance from least squares on the untouched table, in units
of that fit's residual. A robust fit may rightly differ from it where the table has outliers.
"""

import numpy as np
import problems
from sklearn import datasets
from sklearn.linear_model import LinearRegression
from statsmodels import datasets as statsmodels_datasets
from tools import Problem, available_tools, print_table, run

from steadfit import simulate

ATTACKS = {"none": None, "leverage 3, shift 3": (3, 3), "leverage 10, shift 20": (10, 20)}


def tables():
    yield datasets.load_diabetes(as_frame=True).frame
    yield datasets.load_wine(as_frame=True).data
    yield datasets.load_iris(as_frame=True).data
    for name in ("anes96", "engel", "fair", "modechoice", "statecrime"):
        yield getattr(statsmodels_datasets, name).load_pandas().data


def regressions():
    """Each column with 20 or more values, on the other columns of its table."""
    for table in tables():
        for target in table.columns[table.nunique() >= 20]:
            X, y = table.drop(columns=target).to_numpy(float), table[target].to_numpy(float)
            fitted = LinearRegression().fit(X, y).predict(X)
            yield Problem(X, y, X, fitted, np.std(y - fitted))


def rows(tools, untouched):
    rng = np.random.default_rng(0)
    for name, strength in ATTACKS.items():
        samples = untouched
        if strength:
            options = {"leverage": strength[0], "shift": strength[1], "width": 0.2}
            samples = [
                problems.attacked(problem, simulate.leverage_cluster, 0.1, rng, **options)
                for problem in untouched
            ]
        errors = np.array([run(tool, samples)[0] for tool in tools])
        errors = errors[:, np.isfinite(errors).all(axis=0)]
        cells = [f"{np.median(error):.2f} / {error.mean():.2f}" for error in errors]
        yield [name, str(errors.shape[1]), *cells]


def main():
    tools = available_tools()
    title = "Median / mean error over the regressions that every tool could fit"
    print_table(title, ["attack", "regressions", *tools], rows(tools, list(regressions())))


if __name__ == "__main__":
    main()
