"""Real counts of visits to a doctor, before and after a code for "missing" gets into them.

The data is from the RAND Health Insurance Experiment, as shipped with statsmodels. The codes are
added here. Expect a warning: the counts vary far more than a Poisson law allows.
"""

import numpy as np
import pandas as pd
import statsmodels.api as sm

import steadfit

table = sm.datasets.randhie.load_pandas().data
X, visits = table[["lncoins", "idp", "physlm", "disea", "hlthp"]], table["mdvis"]
is_code = np.random.default_rng(0).random(len(table)) < 0.005
damaged = visits.mask(is_code, 999)

fits = {
    "likelihood": steadfit.RobustGLM("poisson", contamination=0).fit(X, visits),
    "robust": steadfit.RobustGLM("poisson").fit(X, visits),
    "likelihood, damaged": steadfit.RobustGLM("poisson", contamination=0).fit(X, damaged),
    "robust, damaged": steadfit.RobustGLM("poisson").fit(X, damaged),
}
ratios = pd.DataFrame({name: np.exp(fit.coef_) for name, fit in fits.items()}, X.columns)
print("Rate ratios:", ratios.round(2), sep="\n")
print("\nMean predicted visits:")
for name, fit in fits.items():
    print(f"  {name:20} {fit.predict(X).mean():.2f}")

flagged = fits["robust, damaged"].outlier_mask_
print(f"\nFlagged: {flagged[is_code].sum()} of the {is_code.sum()} codes,", end=" ")
print(f"and {flagged[~is_code].mean():.1%} of the other rows.")
