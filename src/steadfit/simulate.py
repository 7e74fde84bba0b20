"""Corrupt a clean sample in the known ways, to test a pipeline against them.

Each attack leaves its input alone, changes ``floor(contamination * n)`` rows, and returns
``(X, y, corrupted)``. Distances are measured against the clean sample's least-squares fit:
``shift`` in standard deviations of its residuals (of ``y``, if it is exact), and ``leverage`` in
standard deviations of the features. A data frame or series comes back as one.
"""

from dataclasses import dataclass
from itertools import product
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.utils import check_array, check_consistent_length

from steadfit.core.arrays import Floats, Indices, Mask
from steadfit.core.errors import InputError
from steadfit.core.order_statistics import largest
from steadfit.core.solving.linear_algebra import whitening
from steadfit.core.validation import as_number, check_response, check_seed, refuse_dask

__all__ = [
    "Ambiguous",
    "Corrupted",
    "Origin",
    "adaptive_adversary",
    "flipped_labels",
    "heavy_tails",
    "indistinguishable_pair",
    "leverage_cluster",
    "response_outliers",
]


class Corrupted(NamedTuple):
    """A corrupted sample. ``corrupted`` is a Boolean mask of the rows that were changed."""

    X: Any
    y: Any
    corrupted: Mask


class Origin(NamedTuple):
    """A clean sample with ``y = X @ coef`` exactly, and the rows of it that were ``corrupted``."""

    X: Floats
    y: Floats
    coef: Floats
    corrupted: Mask


class Ambiguous(NamedTuple):
    """A corrupted sample, and two clean ones that it could equally have come from."""

    X: Floats
    y: Floats
    first: Origin
    second: Origin


def response_outliers(
    X: ArrayLike,
    y: ArrayLike,
    contamination: float = 0.1,
    *,
    shift: float = 10.0,
    random_state: Any = 0,
) -> Corrupted:
    """Add ``shift`` noise deviations to the responses of random rows."""
    _check_numbers(shift=shift)
    sample, rng = _Clean.of(X, y), _generator(random_state)
    rows = _random_rows(len(sample.y), contamination, rng)
    return sample.changed(rows, sample.X[rows], sample.y[rows] + shift * sample.noise)


def leverage_cluster(
    X: ArrayLike,
    y: ArrayLike,
    contamination: float = 0.1,
    *,
    leverage: float = 10.0,
    shift: float = 10.0,
    width: float = 0.1,
    mirrored: bool = False,
    random_state: Any = 0,
) -> Corrupted:
    """Move random rows ``leverage`` out along a random direction, and ``shift`` off the plane.

    They stay as they were in every other direction, so no single column need look odd. ``width``
    is the cluster's standard deviation along the direction and off the plane. If ``mirrored``,
    half of the rows go to the opposite side, which leaves the means of ``X`` and ``y`` alone.
    """
    _check_numbers(leverage=leverage, shift=shift, width=width)
    sample, rng = _Clean.of(X, y), _generator(random_state)
    rows = _random_rows(len(sample.y), contamination, rng)
    side = rng.choice([-1.0, 1.0], len(rows)) if mirrored else 1.0
    along, off = width * rng.normal(size=(2, len(rows)))
    return sample.placed(rows, sample.random_axis(rng), side * leverage + along, side * shift + off)


def adaptive_adversary(
    X: ArrayLike,
    y: ArrayLike,
    contamination: float = 0.1,
    *,
    leverage: float = 3.0,
    shift: float = 3.0,
    width: float = 0.1,
    against: Any = None,
    random_state: Any = 0,
) -> Corrupted:
    """Look at the sample, and replace the rows that would most resist a tilt by rows that cause it.

    The new rows form a mirrored `leverage_cluster`. Given a scikit-learn regressor to work
    ``against``, the adversary also tries a third of and three times the ``leverage`` and the
    ``shift``, and keeps the attack that moves that regressor's predictions the most.
    """
    _check_numbers(leverage=leverage, shift=shift, width=width)
    sample, rng = _Clean.of(X, y), _generator(random_state)
    axis = sample.random_axis(rng)
    support = np.sign(leverage * shift) * axis.position * (sample.y - sample.fitted)
    rows = largest(-support, _count(len(sample.y), contamination))
    side = rng.choice([-1.0, 1.0], len(rows))
    along, off = width * rng.normal(size=(2, len(rows)))

    def attack(reach: float, strength: float) -> Corrupted:
        return sample.placed(
            rows, axis, side * reach * leverage + along, side * strength * shift + off
        )

    if against is None:
        return attack(1, 1)
    unharmed = clone(against).fit(X, y).predict(X)

    def damage(attacked: Corrupted) -> float:
        harmed = clone(against).fit(attacked.X, attacked.y).predict(X)
        return float(np.linalg.norm(harmed - unharmed))

    return max((attack(*factors) for factors in product([1 / 3, 1, 3], repeat=2)), key=damage)


def heavy_tails(
    X: ArrayLike,
    y: ArrayLike,
    contamination: float = 0.1,
    *,
    degrees_of_freedom: float = 2.0,
    features: bool = True,
    random_state: Any = 0,
) -> Corrupted:
    """Stretch the noise of random rows, and their ``features`` too, by ``sqrt(df / chi2(df))``.

    The rows still follow the same linear function. With ``contamination=1``, normal noise and
    features become Student's t with these ``degrees_of_freedom``.
    """
    _check_numbers(degrees_of_freedom=degrees_of_freedom)
    if degrees_of_freedom < 0.1:  # Below this the stretch overflows.
        raise InputError(f"degrees_of_freedom must be at least 0.1, got {degrees_of_freedom}.")
    sample, rng = _Clean.of(X, y), _generator(random_state)
    rows = _random_rows(len(sample.y), contamination, rng)
    stretch = np.sqrt(degrees_of_freedom / rng.chisquare(degrees_of_freedom, (2, len(rows))))
    step = features * (stretch[0, :, None] - 1) * (sample.X[rows] - sample.X.mean(axis=0))
    noise = stretch[1] * (sample.y - sample.fitted)[rows]
    return sample.changed(
        rows, sample.X[rows] + step, sample.fitted[rows] + step @ sample.slopes + noise
    )


def flipped_labels(
    X: ArrayLike, y: ArrayLike, contamination: float = 0.1, *, random_state: Any = 0
) -> Corrupted:
    """Give random rows the other of two class labels, of whatever type. ``X`` is not copied."""
    refuse_dask("y", y)
    labels = np.array(y).ravel()
    check_consistent_length(X, labels)
    if pd.isna(labels).any():
        raise InputError(f"y has a missing label, first at row {pd.isna(labels).argmax()}.")
    classes, which = np.unique(labels, return_inverse=True)
    if len(classes) != 2:
        raise InputError(f"y must hold exactly two classes to flip between, got {len(classes)}.")
    rows = _random_rows(len(labels), contamination, _generator(random_state))
    labels[rows] = classes[1 - which[rows]]
    flipped = _like(y, labels).astype(y.dtype) if isinstance(y, pd.Series) else labels
    return Corrupted(X, flipped, _mask(rows, len(labels)))


def indistinguishable_pair(
    n_rows: int = 1000, contamination: float = 0.1, *, random_state: Any = 0
) -> Ambiguous:
    """The instance of Lemma 6.1 of Klivans, Kothari and Meka (2018), on which no estimator works.

    ``y`` is uniform on [-1, 1], and most rows are ``x = (y, y)``. In the first clean sample, a
    ``contamination`` share of the rows have their first feature stretched by ``1 /
    sqrt(contamination)``, so ``y`` is the second feature. The second sample is its mirror image.
    The corrupted one has half of the stretched rows from each. On one of the two distributions,
    any linear fit has a mean squared error of at least 0.026 at ``contamination=0.1``, and this
    rises to 1/15 as ``contamination`` falls to 0.
    """
    if not isinstance(n_rows, Integral) or _count(n_rows, contamination) < 2:
        raise InputError(
            "n_rows must be a whole number, and n_rows * contamination at least 2; got "
            f"{n_rows!r} and {contamination!r}."
        )
    rng = _generator(random_state)
    y, rows = rng.uniform(-1, 1, n_rows), _random_rows(n_rows, contamination, rng)
    first = np.column_stack([y, y])
    first[rows, 0] /= np.sqrt(contamination)
    second, from_second = first[:, ::-1].copy(), _mask(rows[::2], n_rows)
    return Ambiguous(
        np.where(from_second[:, None], second, first),
        y,
        Origin(first, y.copy(), np.array([0.0, 1.0]), from_second),
        Origin(second, y.copy(), np.array([1.0, 0.0]), _mask(rows[1::2], n_rows)),
    )


class _Axis(NamedTuple):
    """Each row's standardised ``position``, and the ``step`` in X that adds 1 to it."""

    position: Floats
    step: Floats


@dataclass(frozen=True)
class _Clean:
    """The user's sample as given and as arrays, with its least-squares fit."""

    given: tuple[Any, Any]
    X: Floats
    y: Floats
    white: Floats
    slopes: Floats
    fitted: Floats
    noise: float

    @classmethod
    def of(cls, given_X: Any, given_y: Any) -> "_Clean":
        refuse_dask("X", given_X)
        X = check_array(given_X, dtype=np.float64, input_name="X")
        y = check_response(given_y, len(X))
        unit = np.where(np.ptp(X, axis=0) > 0, X.std(axis=0), np.inf)
        standardized = ((X - X.mean(axis=0)) / unit).T
        transform = whitening(standardized, np.ones(len(X)))[0]
        white = transform @ standardized
        coef = white @ (y - y.mean()) / len(y)
        fitted = y.mean() + coef @ white
        noise = np.std(y - fitted)
        noise = noise if noise > 1e-9 * y.std() else y.std() or 1.0
        return cls((given_X, given_y), X, y, white, coef @ transform / unit, fitted, float(noise))

    def random_axis(self, rng: np.random.Generator) -> _Axis:
        if not len(self.white):
            raise InputError("X has no column that varies, so no row can have leverage.")
        direction = rng.normal(size=len(self.white))
        position = direction @ self.white / np.linalg.norm(direction)
        return _Axis(position, position @ (self.X - self.X.mean(axis=0)) / len(position))

    def placed(self, rows: Indices, axis: _Axis, position: Floats, offset: Floats) -> Corrupted:
        step = np.outer(position - axis.position[rows], axis.step)
        y = self.fitted[rows] + step @ self.slopes + offset * self.noise
        return self.changed(rows, self.X[rows] + step, y)

    def changed(self, rows: Indices, new_X: Floats, new_y: Floats) -> Corrupted:
        X, y = self.X.copy(), self.y.copy()
        X[rows], y[rows] = new_X, new_y
        return Corrupted(_like(self.given[0], X), _like(self.given[1], y), _mask(rows, len(y)))


def _check_numbers(**arguments: float) -> None:
    for name, value in arguments.items():
        if not np.isfinite(as_number(value)):
            raise InputError(f"{name} must be a finite number, got {value!r}.")


def _count(n_rows: int, contamination: float) -> int:
    _check_numbers(contamination=contamination)
    if not 0 <= contamination <= 1:
        raise InputError(f"contamination must be a share in [0, 1], got {contamination}.")
    return int(contamination * n_rows + 1e-9)


def _generator(random_state: Any) -> np.random.Generator:
    return np.random.default_rng(check_seed(random_state))


def _random_rows(n_rows: int, contamination: float, rng: np.random.Generator) -> Indices:
    return rng.permutation(n_rows)[: _count(n_rows, contamination)]


def _mask(rows: Indices, n_rows: int) -> Mask:
    return np.bincount(rows, minlength=n_rows) > 0


def _like(given: Any, values: Any) -> Any:
    if isinstance(given, pd.Series):
        return pd.Series(values, index=given.index, name=given.name)
    if isinstance(given, pd.DataFrame):
        return pd.DataFrame(values, index=given.index, columns=given.columns)
    return values
