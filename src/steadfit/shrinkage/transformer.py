"""Shrinkage of features as a scikit-learn transformer."""

from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from steadfit.core import validation
from steadfit.glm.matrices import copy_rows
from steadfit.glm.scales import Scales, robust_scales
from steadfit.shrinkage import operators
from steadfit.shrinkage.arguments import check_thresholds


class Shrinker(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Pull in heavy-tailed features, by the l4 norm of each row or entry by entry.

    Each column is measured from its median in robust standard deviations, as ``u``. The operator
    of (6) in [1]_ acts on ``u``, and the result is returned in the units of ``X``. Whatever is
    within the threshold comes back unchanged. So do columns that had at most two values in ``fit``,
    such as dummies, and they do not count in the norm. Sparse input stays sparse.

    Parameters
    ----------
    norm : {"l4", "elementwise"}, default="l4"
        "l4" gives ``u * min(1, threshold / ||u||_4)``, and suits few features. "elementwise" clips
        each entry to ``[-threshold, threshold]``, and suits many features under an l1 penalty.
    threshold : "auto", float or None, default="auto"
        In robust standard deviations. "auto" is the paper's rate: ``(n / log n) ** (1/4)`` times
        the median row's norm for "l4", and ``(n / log d) ** (1/4)`` for "elementwise".
    standardize : bool, default=True
        If False, ``u`` is ``X`` itself with all of its columns, exactly as in the paper, and the
        threshold is in the units of ``X``.

    Attributes
    ----------
    threshold_ : float
        The one that was used; infinity for None.
    center_, scale_ : ndarray of shape (n_features,)
        ``u`` is ``(X - center_) / scale_``.
    n_features_in_ : int
        The number of columns of ``X``.
    feature_names_in_ : ndarray of shape (n_features,)
        Only if ``X`` has column names.

    References
    ----------
    .. [1] Zhu and Zhou (2021), "Taming heavy-tailed features by shrinkage", AISTATS.

    Examples
    --------
    >>> from steadfit import Shrinker
    >>> Shrinker("elementwise", 3).fit_transform([[9.0], [10], [11], [12], [500]]).round(1).ravel()
    array([ 9. , 10. , 11. , 12. , 15.4])
    """

    def __init__(
        self,
        norm: Literal["l4", "elementwise"] = "l4",
        threshold: float | Literal["auto"] | None = "auto",
        *,
        standardize: bool = True,
    ) -> None:
        self.norm = norm
        self.threshold = threshold
        self.standardize = standardize

    def fit(self, X: ArrayLike, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Measure the columns of a dense or sparse ``X``. Weights are repeat counts."""
        is_l4 = validation.check_choice("norm", self.norm, ("l4", "elementwise")) == "l4"
        stated = check_thresholds("threshold", self.threshold)
        standardize = validation.check_flag("standardize", self.standardize)
        features = validation.check_dense_or_sparse_features(self, X, reset=True)
        weight = validation.check_sample_weight(sample_weight, features.shape[0])
        matrix, weight = copy_rows(features, np.flatnonzero(weight)), weight[weight > 0]

        scales, unit, ones = robust_scales(matrix, weight), 1.0, np.ones(matrix.shape[1])
        if not standardize:  # One unit for all columns, so that "auto" still scales with the data.
            unit = float(np.median(np.hypot(scales.center, scales.scale)))
            scales = Scales(0 * ones, ones, ones > 0)
        if stated is None:
            norms = operators.row_norms(matrix, scales, "l4") / unit if is_l4 else None
            stated = (unit * operators.auto_threshold(norms, weight, len(ones)),)
        self._norm: operators.Norm = "l4" if is_l4 else "elementwise"
        self.center_, self.scale_, self._has_tails = scales.center, scales.scale, scales.has_tails
        (self.threshold_,) = stated
        return self

    def transform(self, X: ArrayLike) -> Any:
        """A shrunk copy of ``X``. It is in single precision if ``X`` is."""
        check_is_fitted(self, "threshold_")
        features = validation.check_dense_or_sparse_features(self, X, reset=False)
        scales = Scales(self.center_, self.scale_, self._has_tails)
        shrunk, _ = operators.shrink(copy_rows(features), scales, self._norm, self.threshold_)
        if getattr(X, "dtype", features.dtype) == np.float32:
            shrunk = shrunk.astype(np.float32)
        if not sparse.issparse(shrunk):
            return shrunk
        shrunk.eliminate_zeros()
        shrunk = sparse.csc_matrix(shrunk) if sparse.isspmatrix(X) else shrunk
        return shrunk if getattr(X, "format", None) == "csc" else shrunk.tocsr()

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
