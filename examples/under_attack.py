"""Move a tenth of the rows a little way off the plane, and see which fits follow them."""

import numpy as np
from sklearn.linear_model import HuberRegressor, LinearRegression

import steadfit

rng = np.random.default_rng(0)
clean_X = rng.normal(size=(2000, 5))
truth = np.array([1.0, -2.0, 0.5, 0.0, 3.0])
clean_y = clean_X @ truth + rng.normal(size=2000)

X, y, corrupted = steadfit.simulate.leverage_cluster(clean_X, clean_y, 0.1, leverage=4, shift=4)

for model in (steadfit.RobustRegressor(), HuberRegressor(), LinearRegression()):
    error = np.linalg.norm(model.fit(X, y).coef_ - truth)
    print(f"{type(model).__name__:17} coefficient error {error:.2f}")
