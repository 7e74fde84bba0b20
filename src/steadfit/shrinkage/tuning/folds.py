"""The rows that each fold of a cross-validation learns from, and those that it is scored on."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from sklearn.model_selection import check_cv

from steadfit.core.arrays import TINY, Floats, Indices, Mask
from steadfit.core.errors import InputError
from steadfit.core.order_statistics import quantile
from steadfit.core.validation import as_input_error
from steadfit.glm.matrices import Matrix
from steadfit.glm.scales import center_and_scale, standard_scores
from steadfit.shrinkage.sample import Sample

_LEAST_SHARE_SCORED = 0.95
_CLIP = 3.0


class Fold:
    """Two masks over the rows of a sample, which are kept as bits."""

    def __init__(self, training: Mask, held_out: Mask) -> None:
        self._bits, self._n_rows = np.packbits([training, held_out], axis=1), len(training)

    @property
    def training(self) -> Mask:
        return np.unpackbits(self._bits[0], count=self._n_rows).view(bool)

    @property
    def held_out(self) -> Mask:
        return np.unpackbits(self._bits[1], count=self._n_rows).view(bool)


def splits_of(
    cv: Any, X: Matrix, y: Floats, groups: Any, *, has_classes: bool
) -> Iterator[tuple[Indices, Indices]]:
    """The training and the held-out rows of each split that ``cv`` stands for."""
    rows = np.arange(len(y))
    try:
        with as_input_error("cv is not usable: "):
            # check_cv would make a list of an iterable before it looked at the first item.
            is_listed = isinstance(cv, Iterable) and not hasattr(cv, "split")
            splits = (
                cv if is_listed else check_cv(cv, y, classifier=has_classes).split(X, y, groups)
            )
            for training, held_out in splits:
                yield rows[..., training], rows[..., held_out]
    except (IndexError, TypeError) as error:
        raise InputError(
            f"cv must be a number of folds, a splitter, or pairs of lists of rows: {error}"
        ) from None


def folds_of(sample: Sample, splits: Iterable[tuple[Indices, Indices]]) -> list[Fold]:
    """Splits of the rows of ``X``, as masks over those of the ``sample``."""
    folds = []
    for training, held_out in splits:
        is_in = np.zeros((2, sample.X.shape[0]), dtype=bool)
        is_in[0, training] = is_in[1, held_out] = True
        folds.append(Fold(is_in[0, sample.rows], is_in[1, sample.rows]))
    if not folds:
        raise InputError("cv has no folds.")
    return folds


def usable_folds(
    sample: Sample, splits: Iterable[tuple[Indices, Indices]], *, needs_both_classes: bool
) -> list[Fold]:
    """The splits of the rows of ``X`` that leave something to learn from and something to score."""
    folds, is_plausible = [], _is_plausible(sample)
    for fold in folds_of(sample, splits):
        training, held_out = fold.training, fold.held_out & is_plausible
        can_learn = training.any() and (not needs_both_classes or np.ptp(sample.y[training]) > 0)
        if can_learn and held_out.any():
            folds.append(Fold(training, held_out))
    if not folds:
        needs = "rows of both classes" if needs_both_classes else "rows"
        raise InputError(
            f"No fold of cv has {needs} with positive weight to fit, and rows to test."
        )
    return folds


def are_unlike(sample: Sample, folds: list[Fold]) -> bool:
    """Whether some column's mean, or the response's, differs among folds far beyond chance.

    The table is then sorted, and a run of its rows may hold all of one category.
    """
    design, _ = sample.design("elementwise", _CLIP, fit_intercept=True)
    y = standard_scores(sample.y, *center_and_scale(sample.y, sample.weight)).clip(-_CLIP, _CLIP)
    y -= sample.weight @ y
    y /= np.sqrt(sample.weight @ np.square(y)) + TINY
    chance = np.sqrt(2 * np.log((sample.n_features + 1) * len(folds)))
    for fold in folds:
        contrast = sample.weight * (fold.held_out - sample.weight @ fold.held_out)
        largest = np.abs(design.correlate(design.varying, contrast)).max(initial=abs(y @ contrast))
        if largest > (chance + 1.5) * np.sqrt(contrast @ contrast):
            return True
    return False


def _is_plausible(sample: Sample) -> Mask:
    """False for the few rows with a cell beyond ``sqrt(n d)`` robust deviations.

    With a finite variance, the largest of ``n d`` cells is of a smaller order than that. Scoring
    such a row would reward the candidates that drop its column, however useful the column is.
    """
    peaks = sample.row_norms("elementwise")
    common = quantile(peaks, sample.weight, _LEAST_SHARE_SCORED)
    return peaks <= max(np.sqrt(sample.count * sample.n_features), common)
