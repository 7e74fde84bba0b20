"""What the estimators with a link share in predicting new rows."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import expit, log_expit
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags

from steadfit.core import validation
from steadfit.core.arrays import Floats
from steadfit.glm.matrices import Matrix, linear_predictor


def predict_link(X: Matrix, coef: Floats, intercept: float, offset: ArrayLike | None) -> Floats:
    """``intercept + X @ coef + offset``, for a checked ``X`` and the user's ``offset``."""
    eta = linear_predictor(X, coef) + intercept
    return eta if offset is None else eta + validation.check_vector("offset", offset, len(eta))


class LogOddsMixin(ClassifierMixin):
    """A classifier of two classes, whose linear predictor is the log odds of the second."""

    classes_: NDArray[Any]
    _linear_predictor: Callable[..., Floats]

    def decision_function(self, X: ArrayLike, offset: ArrayLike | None = None) -> Floats:
        """The log odds of ``classes_[1]`` at each row of ``X``."""
        return self._linear_predictor(X, offset)

    def predict(self, X: ArrayLike, offset: ArrayLike | None = None) -> NDArray[Any]:
        """The likelier class of each row."""
        is_second = self.decision_function(X, offset) > 0
        return self.classes_[is_second.astype(np.intp)]

    def predict_proba(self, X: ArrayLike, offset: ArrayLike | None = None) -> Floats:
        """Shape (n_samples, 2): the probability of each of ``classes_``."""
        return expit(np.outer(self.decision_function(X, offset), [-1, 1]))

    def predict_log_proba(self, X: ArrayLike, offset: ArrayLike | None = None) -> Floats:
        """The logarithm of ``predict_proba``, which stays finite far from the boundary."""
        return log_expit(np.outer(self.decision_function(X, offset), [-1, 1]))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags
