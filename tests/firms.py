"""Seeded tables for a whole study: a panel of firms, with counts and a yes/no outcome."""

import numpy as np
import pandas as pd


def panel(n_firms=30, n_years=8, seed=0):
    rng = np.random.default_rng(seed)
    firm, year = np.divmod(np.arange(n_firms * n_years), n_years)
    level, n = rng.normal(size=n_firms)[firm], len(firm)
    x, z, exposure = rng.normal(size=n) + level / 2, rng.normal(size=n), rng.uniform(1, 9, n)
    mean = exposure * np.exp(0.2 + 0.4 * z)
    table = pd.DataFrame(
        {
            "firm": [f"f{one:02}" for one in firm],
            "year": 2000 + year,
            "sector": np.array(["a", "b", "c"])[firm % 3],
            "x": x,
            "z": z,
            "w": rng.uniform(0.5, 3, n),
            "exposure": exposure,
            "y": 2 * x - z + level + 0.1 * year + rng.normal(size=n) / 2,
            "claims": rng.poisson(mean),
            "cost": rng.gamma(3, mean / 3),
            "sold": np.where(rng.logistic(size=n) < z, "yes", "no"),
            "hits": rng.binomial(12, 1 / (1 + np.exp(-z))),
        }
    )
    return table.sample(frac=1, random_state=seed)
