"""`stability`: from the user's arguments to a range for each coefficient."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from steadfit.core import validation
from steadfit.core.arrays import Floats
from steadfit.core.errors import InputError, counted, listed
from steadfit.core.progress import Progress
from steadfit.core.solving.trimming import replaceable_weight
from steadfit.removal.audit import Audit
from steadfit.removal.bounds.span import DependentColumnsError
from steadfit.removal.contrasts import named_contrasts
from steadfit.removal.fence import Fence
from steadfit.removal.result import Stability, Study
from steadfit.removal.term import Term
from steadfit.robust.estimator import RobustRegressor

MOST_COLUMNS = 500
MOST_CELLS = 50_000_000
MOST_WORK = 5e11
"""Of ranges x rows x columns^2."""


def stability(
    X: ArrayLike,
    y: ArrayLike,
    *,
    remove: float = 0.01,
    fit_intercept: bool = True,
    contrast: Any = None,
    fence: float | None = None,
    sample_weight: ArrayLike | None = None,
    fitted: ArrayLike | None = None,
    names: Sequence[str] | None = None,
    row_labels: ArrayLike | None = None,
    verbose: bool = False,
) -> Stability:
    """Prove how far removing any few rows can move least squares' coefficients.

    Each range holds for every removal of that many rows or fewer, and assumes nothing about the
    data. A search gives a second range, inside it, whose ends some removal attains. The question
    is from [1]_; the proof is our own.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
        At most 500 columns and 50 million cells. Ranges times rows times columns squared may be
        5e11, so ask for fewer ranges on a table that is both long and wide.
    y : array-like of shape (n_samples,)
    remove : float or int, default=0.01
        How many rows may go. An integer is a count. A share is rounded down, but to no less than
        one row.
    fit_intercept : bool, default=True
    contrast : array-like, str, dict or list, optional
        What to bound in place of every coefficient: a weight for each column and then the
        intercept, a coefficient's name, weights by name as in ``{"a": 1, "b": -1}``, or a list
        of any of these.
    fence : float, optional
        A distance in the units of ``y``. With it, the ranges hold the untouched rows' least
        squares if at most ``remove`` rows were replaced, and no untouched row is further than
        this from the robust fit. If the data refutes that, they are infinite.
    sample_weight : array-like of shape (n_samples,), optional
        For weighted least squares. A row is removed with all of its weight, and counts as one.
        Rows of no weight are not counted.
    fitted : array-like of shape (n_samples,), optional
        Predictions for the fence to surround, in place of `RobustRegressor`'s.
    names : sequence of str, optional
        One for each column. By default a data frame's own, or x0, x1 and so on.
    row_labels : array-like of shape (n_samples,), optional
        By default a data frame's index, or positions from 0.
    verbose : bool, default=False
        Show progress on standard error.

    Returns
    -------
    Stability

    References
    ----------
    .. [1] Broderick, Giordano and Meager (2020), "An automatic finite-sample robustness metric:
       when can dropping a little data make a big difference?", arXiv:2011.14999.

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(1000, 2))
    >>> result = stability(X, 0.3 * X[:, 0] + rng.normal(size=1000), remove=10)
    >>> (result.lower[:2] > 0).tolist()
    [True, False]
    """
    has_intercept = validation.check_flag("fit_intercept", fit_intercept)
    progress = Progress(validation.check_verbose(verbose))
    features = validation.check_features(BaseEstimator(), X, reset=True)
    response = validation.check_response(y, len(features))
    weight = validation.check_sample_weight(sample_weight, len(features))
    labels = _row_labels(X, row_labels, len(features))
    columns = _column_names(X, names, features.shape[1]) + ["Intercept"] * has_intercept
    check_size(len(features), len(columns), 1)
    contrasts = named_contrasts(contrast, columns)
    check_size(len(features), len(columns), len(contrasts))
    is_used = weight > 0
    n_rows = int(is_used.sum())
    n_removed = _count(remove, n_rows, len(columns))

    limit = None
    if fence is not None:
        if not 0 < (width := validation.as_number(fence)) < np.inf:
            raise InputError(f"fence must be a positive distance in y's units, got {fence!r}.")
        if fitted is None:
            model = RobustRegressor(fit_intercept=has_intercept, verbose=verbose)
            fitted = model.fit(features, response, weight).predict(features)
        limit = Fence.around(response - _predictions(fitted, len(weight)), weight, width, n_removed)
        is_used[limit.rows] &= limit.is_refuted
    elif fitted is not None:
        raise InputError("fitted is the centre of the fence, so it needs a fence too.")

    rows = np.flatnonzero(is_used)
    which = "rows" if len(rows) == n_rows else "rows inside the fence"
    design = np.ones((len(rows), len(columns)), order="F")
    design[:, : features.shape[1]] = features if is_used.all() else features[rows]
    try:
        audit = Audit(design, response[rows], weight[rows])
    except DependentColumnsError as error:
        raise InputError(
            f"The {which} cannot determine {listed([columns[j] for j in error.columns])}: those "
            "columns are dependent, or so nearly that rounding hides it. Drop one, or centre them."
        ) from None
    del design
    terms = _terms(audit, contrasts, which)
    is_weighted = bool(np.ptp(weight[weight > 0]) > 0)
    study = Study(terms, rows, labels, n_rows, limit, is_weighted, progress)
    return Stability.of(study, [name for name, _ in contrasts], n_removed)


def _terms(audit: Audit, contrasts: list[tuple[str, Floats]], which: str) -> list[Term]:
    terms = [Term.of(audit, weights) for _, weights in contrasts]
    if lost := [name for (name, _), term in zip(contrasts, terms, strict=True) if term is None]:
        raise InputError(
            f"The {which} cannot determine {listed(lost)}: a column is constant, or a combination "
            "of others. Drop it, or ask for a contrast that does not depend on it."
            + " If X has its own constant, pass fit_intercept=False."
            * ("Intercept" in lost)
        )
    if any(term and np.isinf(term.estimate) for term in terms):
        raise InputError("A coefficient is too large for floating point. Rescale X or y.")
    return [term for term in terms if term]


def _count(remove: Any, n_rows: int, n_columns: int) -> int:
    share = validation.as_number(remove)
    if validation.is_whole(remove) and remove >= 0:
        count = int(remove)
    elif 0 <= share < 1:
        count = max(int(replaceable_weight(share, n_rows, is_counted=True)), int(share > 0))
    else:
        raise InputError(
            "remove must be a share of the rows in [0, 1), or a count of them as an integer; "
            f"got {remove!r}."
        )
    if n_rows - count < n_columns:
        raise InputError(
            f"remove={remove!r} leaves too few rows: {max(n_rows - count, 0):,} of {n_rows:,}, "
            f"for {counted(n_columns, 'coefficient')}."
        )
    return count


def check_size(n_rows: int, n_columns: int, n_ranges: int, where: str = "in contrast") -> None:
    """Refuse too much work. ``where`` says how the user names fewer ranges."""
    if n_columns > MOST_COLUMNS or n_rows * n_columns > MOST_CELLS:
        raise InputError(
            f"stability takes at most {MOST_COLUMNS} coefficients, and {MOST_CELLS:,} rows times "
            f"coefficients; this is {n_rows:,} by {n_columns:,}."
        )
    if n_ranges > (most := int(MOST_WORK / (max(n_rows, 20 * n_columns) * n_columns**2))):
        raise InputError(
            f"On {n_rows:,} rows and {n_columns} coefficients, stability gives at most {most:,} "
            f"ranges at once, not {n_ranges:,}. Name those that matter {where}."
        )


def _column_names(X: Any, names: Sequence[str] | None, n_columns: int) -> list[str]:
    given = getattr(X, "columns", None) if names is None else names
    if given is None:
        return [f"x{j}" for j in range(n_columns)]
    if isinstance(given, str) or np.shape(list(map(str, given))) != (n_columns,):
        raise InputError(f"names must have one name for each of X's {n_columns} columns.")
    return list(map(str, given))


def _row_labels(X: Any, row_labels: Any, n_rows: int) -> "pd.Index[Any]":
    if row_labels is None:
        return X.index if isinstance(X, pd.DataFrame) else pd.RangeIndex(n_rows)
    if not pd.api.types.is_list_like(row_labels) or len(row_labels) != n_rows:
        raise InputError(f"row_labels must have one label for each of X's {n_rows:,} rows.")
    return row_labels if isinstance(row_labels, pd.Index) else pd.Index(row_labels)


def _predictions(fitted: ArrayLike, n_rows: int) -> Floats:
    with validation.as_input_error("fitted must hold numbers: "):
        values = np.asarray(fitted, dtype=np.float64)
    if values.shape != (n_rows,) or np.isnan(values).any():
        raise InputError(f"fitted must have one prediction for each of X's {n_rows:,} rows.")
    return values
