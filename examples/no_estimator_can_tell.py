"""One corrupted sample, two clean ones behind it, and no fit that is good on both.

This is Lemma 6.1 of Klivans, Kothari and Meka. Each clean sample has an exact fit, so the least
possible error is 0 on both. Yet every estimator has a large error on at least one.
"""

import warnings

import numpy as np
from sklearn.linear_model import HuberRegressor, LinearRegression

import steadfit

CONTAMINATION = 0.05
sample = steadfit.simulate.indistinguishable_pair(400, CONTAMINATION)
origins = sample.first, sample.second

estimators = (
    LinearRegression(fit_intercept=False),
    HuberRegressor(fit_intercept=False),
    steadfit.RobustRegressor(fit_intercept=False),
    steadfit.SoSRegressor(CONTAMINATION, fit_intercept=False),
)
warnings.simplefilter("ignore", steadfit.SteadfitWarning)  # They report an exact fit.
print(f"{'mean squared error on':22} first  second")
for model in estimators:
    model.fit(sample.X, sample.y)
    errors = [np.mean((model.predict(clean.X) - clean.y) ** 2) for clean in origins]
    print(f"{type(model).__name__:22} {errors[0]:.3f}  {errors[1]:.3f}")

# A few rows alone tell the two features apart, and an adversary can replace just those.
tails = steadfit.hypercontractivity(sample.first.X, sample.first.y, fit_intercept=False)
print(f"\nThe clean rows have kurtosis {tails.lower:.1f} along x1 - x2; normal rows have 3.")
print(
    "The guarantee needs 2 * contamination * kurtosis below 1, and here it is "
    f"{2 * CONTAMINATION * tails.lower:.1f}."
)
