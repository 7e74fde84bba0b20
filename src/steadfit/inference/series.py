"""Rows in the order of time: their autocorrelation, and Newey and West's covariance.

Each summary keeps the rows at its two ends, so that merging in order loses no pair of rows.
"""

from dataclasses import dataclass

import numpy as np

from steadfit.core.arrays import TINY, Floats
from steadfit.core.errors import InputError

# Residuals are called strongly autocorrelated past both this value and so many standard errors.
# A cross-section that is listed by region or by maker often reaches 0.4.
STRONG, STRONG_ERRORS = 0.5, 3.0
# A table is sorted by its response if under this share of its steps go the other way.
STRAY_STEPS = 0.05


@dataclass(frozen=True)
class Neighbours:
    """Sums over a series of bounded residuals, and the ``ends`` of it and of the response.

    ``sums`` holds those of 1, r and r^2, and ``steps`` those of ``r_t r_(t+1)`` and of the
    response's rises and falls.
    """

    sums: Floats
    steps: Floats
    ends: Floats

    @classmethod
    def of(cls, residuals: Floats, y: Floats) -> "Neighbours":
        series = np.array([residuals, y])
        sums = np.array([len(y), residuals.sum(), residuals @ residuals])
        return cls(sums, _steps(series), np.hstack([series[:, :1], series[:, -1:]]))

    def plus(self, later: "Neighbours") -> "Neighbours":
        across = _steps(np.hstack([self.ends[:, -1:], later.ends[:, :1]]))
        ends = np.hstack([self.ends, later.ends])
        ends = np.hstack([ends[:, :1], ends[:, -1:]])
        return Neighbours(self.sums + later.sums, self.steps + later.steps + across, ends)

    @property
    def autocorrelation(self) -> float:
        """At lag 1. NaN if the residuals do not vary."""
        n_rows, total, squares = self.sums
        mean = total / max(n_rows, 1)
        products = self.steps[0] - mean * (2 * total - self.ends[0].sum()) + (n_rows - 1) * mean**2
        spread = squares - total * mean
        return float(products / spread) if spread > 1e-12 * squares else np.nan

    def is_strong(self, r_squared: float) -> bool:
        """Whether to warn. A negative correlation seldom makes the errors too small.

        Sorting independent rows by their response gives about ``1 - R^2``, so only the excess over
        that counts in such a table. The rule is our own.
        """
        is_sorted = self.steps[1:].min() < STRAY_STEPS * self.steps[1:].sum()
        excess = self.autocorrelation - (1 - r_squared if is_sorted else 0)
        return bool(excess > max(STRONG, STRONG_ERRORS / np.sqrt(max(self.sums[0], 1))))


def _steps(series: Floats) -> Floats:
    residuals, y = series
    rises, falls = np.count_nonzero(y[1:] > y[:-1]), np.count_nonzero(y[1:] < y[:-1])
    return np.array([residuals[1:] @ residuals[:-1], rises, falls])


def choose_lags(hac: int | str, n_rows: int, autocorrelation: float) -> int:
    """The stated lags or, for "auto", enough for a test to keep its level.

    Lazarus, Lewis, Stock and Watson (2018) take a width of ``1.3 sqrt(n)`` for an autocorrelation
    of 0.7. It varies as the root of ``rho / (1 - rho^2)``, and we put in the residuals' own rho.
    Newey and West's ``4 (n / 100)^(2/9)`` lags are the least.
    """
    if not isinstance(hac, str):
        if hac >= n_rows:
            raise InputError(f"hac={hac} needs more rows than lags, but there are {n_rows:,}.")
        return int(hac)
    rho = min(abs(np.nan_to_num(autocorrelation)), 0.99)
    width = 1.3 * np.sqrt(n_rows * rho / (1 - rho**2) * (1 - 0.7**2) / 0.7)
    return int(min(max(width, 4 * (n_rows / 100) ** (2 / 9)), n_rows / 2))


@dataclass(frozen=True)
class Bartlett:
    """``total`` is ``sum_st max(1 - |s - t| / (lags + 1), 0) x_s x_t'``, or only its diagonal.

    ``head`` and ``tail`` are the first and last ``lags`` of the x, (n_series, at most lags).
    """

    total: Floats
    head: Floats
    tail: Floats
    lags: int

    @classmethod
    def of(cls, series: Floats, lags: int, *, diagonal: bool = False) -> "Bartlett":
        """A pair's weight is the share of windows of ``lags + 1`` rows that hold both."""
        windows = _running_sums(series, series.shape[1] + lags)
        windows[:, lags + 1 :] -= windows[:, : -lags - 1]
        total = _products(windows, windows, diagonal) / (lags + 1)
        return cls(total, series[:, :lags].copy(), _last(series, lags).copy(), lags)

    def plus(self, later: "Bartlett") -> "Bartlett":
        """A window that spans the edge has k rows before it, and ``lags + 1 - k`` after."""
        lags = self.lags
        before, after = (_running_sums(rows, lags) for rows in (self.tail[:, ::-1], later.head))
        across = _products(before, after[:, ::-1], self.total.ndim == 1) / (lags + 1)
        return Bartlett(
            self.total + later.total + across + across.T,
            np.hstack([self.head, later.head])[:, :lags],
            _last(np.hstack([self.tail, later.tail]), lags),
            lags,
        )


def hac_df(total: Floats, nearby: Floats, independent_df: Floats) -> Floats:
    """Satterthwaite's rule, ``1 / sum_st k_st^2 a_s a_t``, for rows' shares a of a variance.

    The shares sum to ``total``, and their `Bartlett` sum is ``nearby``. Off the diagonal, the
    kernel's square is 2/3 of it on average. Equal shares give about ``1.5 n / (lags + 1)``.
    """
    inverse = 2 / 3 * nearby / (total**2 + TINY) + 1 / (3 * independent_df)
    return np.minimum(1 / inverse, independent_df)


def kept_by_centring(lags: int, n_rows: float) -> float:
    """The share of a `Bartlett` sum that is left, on average, once the series' mean is taken out.

    It is the mean of Kiefer and Vogelsang's (2005) fixed-b law.
    """
    b = min((lags + 1) / n_rows, 1)
    return (1 - b + b * b / 3) / (1 - 1 / max(n_rows, 2))


def _running_sums(series: Floats, length: int) -> Floats:
    """Of each series, followed by zeros up to that ``length``."""
    padded = np.zeros((len(series), length))
    padded[:, : series.shape[1]] = series
    return np.cumsum(padded, axis=1, out=padded)


def _products(left: Floats, right: Floats, diagonal: bool) -> Floats:
    return np.asarray(np.einsum("ij,ij->i", left, right) if diagonal else left @ right.T)


def _last(series: Floats, count: int) -> Floats:
    return series[:, max(series.shape[1] - count, 0) :]
