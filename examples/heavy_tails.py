"""Find 3 of 200 heavy-tailed features through heavy-tailed noise, and then find flipped labels."""

import numpy as np
from scipy.special import expit
from sklearn.linear_model import LassoCV

import steadfit

rng = np.random.default_rng(0)
X = rng.standard_t(4.1, size=(200, 200))
truth = np.pad([2.0, -2.0, 1.0], (0, 197))
y = X @ truth + rng.standard_t(1.2, size=200)

for model in (steadfit.ShrinkageRegressorCV(loss="huber", cv=3), LassoCV(cv=3, eps=0.01)):
    error = np.linalg.norm(model.fit(X, y).coef_ - truth)
    print(f"{type(model).__name__:20} coefficient error {error:.2f}")

X = rng.standard_t(2.1, size=(2000, 3))
classes = np.where(rng.random(2000) < expit(X @ truth[:3]), "spam", "ham")
X, labels, is_flipped = steadfit.simulate.flipped_labels(X, classes, 0.1)

classifier = steadfit.ShrinkageClassifier(flip_probability="auto", likelihood="exact")
suspects = classifier.fit(X, labels).mislabel_probability_.argsort()[-50:]
print(f"estimated flip probability {classifier.flip_probability_.mean():.2f}")
print(f"share of the 50 most suspect labels that were flipped {is_flipped[suspects].mean():.2f}")
