"""The covariance's two passes in one, for a long table in which no few rows decide anything.

The second pass needs the first only for the rows' leverages, and here a sample's whitener gives
those. A and B then change coordinates exactly. What is left of the sample is in the correction
``1 + h`` and in the degrees of freedom, and the same pass shows whether that can matter.
"""

from functools import partial

import numpy as np

from steadfit.core.arrays import Floats, Indices
from steadfit.core.blocks import Block, RowBlocks
from steadfit.core.solving.linear_algebra import squared_lengths
from steadfit.inference import covariance
from steadfit.inference.covariance import DesignSums, Frame, Sandwich
from steadfit.inference.scores import ErrorModel, Estimate, Scorer, Weighed

# The mean leverage of the rows that inform any direction must be under this, and the sample's
# leverages right to within this factor. A standard error is then right to about 1 part in 4,000.
SLIGHT_LEVERAGE = 1e-3
MOST_DISTORTION = 1.5
# A sample in which one row has more than this share of a direction would seldom meet that test.
MOST_SHARE = 0.05


def frame(sample: Block, scorer: Scorer, estimate: Estimate, errors: ErrorModel) -> Frame | None:
    """The ``sample``'s guess at the first pass. None unless that is likely to do."""
    is_plain = errors.reading == "frequency" and not errors.cluster and errors.hac is None
    if not is_plain or estimate.is_least_squares:
        return None
    if SLIGHT_LEVERAGE * sample.weight.sum() < 2 * estimate.kept.sum():
        return None
    scores = scorer(sample)
    rows = Weighed.of(scores, sample.weight, errors.reading, estimate)
    design = covariance.design_sums(sample, scores, rows, estimate)
    guess = covariance.frame_of(design, scorer, estimate, errors)
    if guess is None or len(guess.whitener) < estimate.kept.sum():
        return None
    leverage = rows.prior * rows.taper * squared_lengths(rows.whitened(guess.whitener).columns)
    is_even = leverage.max() < SLIGHT_LEVERAGE and (leverage * rows.count).max() < MOST_SHARE
    return guess if is_even else None


def one_pass(
    source: RowBlocks, guess: Frame, spans: list[Floats]
) -> tuple[Frame | None, Sandwich | None]:
    """The first pass's frame and, if the ``guess`` proves good enough, the second's sums in it."""
    summary = partial(_block_sums, guess, *covariance.stacked(spans))
    design, sums = source.summarize("Standard errors, pass 1", summary, _added)
    exact = covariance.frame_of(design, guess.scorer, guess.estimate, guess.errors)
    if exact is None or len(exact.whitener) < len(guess.whitener):
        return exact, None
    kept = guess.estimate.kept
    change = np.linalg.solve(guess.whitener[:, kept].T, exact.whitener[:, kept].T).T
    distortion = np.abs(np.log(np.linalg.svd(change, compute_uv=False) ** 2)).max()
    if not distortion < np.log(MOST_DISTORTION):
        return exact, None
    slopes, variance, thinness = (
        change @ matrix @ change.T for matrix in (sums.slopes, sums.variance, sums.thinness)
    )
    if not np.linalg.norm(thinness, 2) + guess.ordinary_leverage < SLIGHT_LEVERAGE:
        return exact, None
    return exact, sums._replace(slopes=slopes, variance=variance, thinness=thinness)


def _block_sums(
    guess: Frame, directions: Floats, starts: Indices, block: Block
) -> tuple[DesignSums, Sandwich]:
    scores = guess.scorer(block)
    rows = Weighed.of(scores, block.weight, guess.errors.reading, guess.estimate)
    return (
        covariance.design_sums(block, scores, rows, guess.estimate),
        covariance.sandwich_sums(block, rows.whitened(guess.whitener), guess, directions, starts),
    )


def _added(
    first: tuple[DesignSums, Sandwich], second: tuple[DesignSums, Sandwich]
) -> tuple[DesignSums, Sandwich]:
    return covariance.added_designs(first[0], second[0]), first[1].plus(second[1])
