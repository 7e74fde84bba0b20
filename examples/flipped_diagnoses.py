"""Real tumour measurements, with 15% of the training diagnoses flipped here at random.

The data is Breast Cancer Wisconsin (Diagnostic), by Wolberg, Street and Mangasarian, as shipped
with scikit-learn. Expect a warning: these 30 features all but separate the true classes, so the
penalty sets the size of the coefficients. That matters for reading them, not for this comparison.
"""

import pandas as pd
from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, log_loss
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.preprocessing import StandardScaler

import steadfit

X, y = load_breast_cancer(return_X_y=True)
X, X_test, y, y_test = train_test_split(X, y, test_size=0.3, stratify=y, random_state=0)
scaler = StandardScaler().fit(X)  # The penalty is in the features' units.
X, X_test = scaler.transform(X), scaler.transform(X_test)
X, labels, is_flipped = steadfit.simulate.flipped_labels(X, y, 0.15, random_state=0)

ours = steadfit.ShrinkageClassifierCV(flip_probability="auto", likelihood="exact", cv=3)
usual = GridSearchCV(LogisticRegression(), {"C": [0.01, 0.03, 0.1, 0.3, 1]}, scoring="neg_log_loss")
scores = pd.DataFrame(columns=["accuracy", "log loss"], dtype=float)
for name, model in {"steadfit": ours, "LogisticRegression": usual}.items():
    model.fit(X, labels)
    scores.loc[name] = (
        accuracy_score(y_test, model.predict(X_test)),
        log_loss(y_test, model.predict_proba(X_test)),
    )
print("On held-out rows with their true labels:", scores.round(3), sep="\n")

is_suspect = ours.mislabel_probability_ > 0.5
print(f"\nEstimated flip probability: {ours.flip_probability_.mean():.2f}")
print(
    f"Of {is_suspect.sum()} suspect labels, {is_flipped[is_suspect].sum()} are among the "
    f"{is_flipped.sum()} that were flipped."
)
