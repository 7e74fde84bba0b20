"""A first fit that is near the bulk of the rows even when nearly half are far from it.

No one recipe finds it in every case, so several propose a candidate and the rows vote.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import erf

from steadfit.core.arrays import TINY, Floats, Mask
from steadfit.core.basis import bulk_weight
from steadfit.core.least_squares import regress, unit_rows, whitening
from steadfit.core.order_statistics import equal_weight_bins, quantile, shortest_half
from steadfit.core.sampling import thin
from steadfit.robust import bisquare
from steadfit.robust.bisquare import Fit
from steadfit.robust.sample import Sample, Survey

START_ROWS = 1_000
START_ROWS_PER_COLUMN = 40
# Rows left out of a candidate keep this weight, so that they still settle what no other row does.
LEFT_OUT = 1e-6
# Past this many columns, a random subset of that many rows is rarely free of outliers.
MAX_SUBSET_RANK = 12
N_SUBSETS = 300
SUBSET_SCORING_ROWS = 200
# Standard errors by which a candidate must outvote one with a smaller scale.
VOTE_MARGIN = 1.5


@dataclass(frozen=True)
class _Candidate:
    fit: Fit
    residuals: Floats


def robust_start(found: Survey, floor: float, seed: int) -> Fit:
    """The start, with its 50% breakdown scale, which is at least ``floor``."""
    sample, rng = found.sample, np.random.default_rng(seed)
    bulk = bulk_weight(found.columns) * bulk_weight(sample.y[None])
    size = max(START_ROWS, START_ROWS_PER_COLUMN * sample.rank)
    rows, weight = thin(sample.weight, size, rng)
    thinned = Sample(sample.design.take(rows, axis=1), sample.y[rows], weight)
    fits = [candidate.fit for candidate in _candidates(thinned, bulk[rows], floor, rng)]
    if found.grouping.any():
        fits = [_refit_groups(found, fit, floor) for fit in fits]
    return _elect(sample, fits)


def _candidates(
    sample: Sample, bulk: Floats, floor: float, rng: np.random.Generator
) -> list[_Candidate]:
    def from_rows(chosen: Mask | bool, weight: Floats = sample.weight * bulk) -> _Candidate:
        weight = weight * np.where(chosen, 1, LEFT_OUT)
        return _concentrate(sample, _least_absolute(sample.design, sample.y, weight), floor)

    first = from_rows(True)
    candidates = [first, *map(from_rows, _central_rows(sample, bulk, first.residuals))]
    if bulk.min() < 0.1:  # Far rows may be honest, and then they are the most telling.
        candidates.append(from_rows(True, sample.weight * np.maximum(bulk, 1e-12) ** 0.1))
    steps = _subset_steps(sample, first.residuals, rng)
    if len(steps):
        best = _best_steps(sample, first.residuals, steps, np.ones(len(bulk), dtype=bool))
        candidates += [_concentrate(sample, first.fit.coef + step, floor) for step in best]

    # A pile of bad rows offers the tightest fit of all. The rows that it fits worst are then clean.
    misfit = np.abs(min(candidates, key=lambda candidate: candidate.fit.scale).residuals)
    worse_half = misfit >= quantile(misfit, sample.weight)
    candidates.append(from_rows(worse_half))
    if len(steps):
        step = _best_steps(sample, first.residuals, steps, worse_half)[0]
        candidates.append(_concentrate(sample, first.fit.coef + step, floor))
    return candidates


def _least_absolute(design: Floats, y: Floats, weight: Floats, n_steps: int = 6) -> Floats:
    """Approach the least absolute deviations fit by reweighting."""
    coef = regress(design, y, weight)
    for step in range(n_steps):
        residuals = y - coef @ design
        size = np.abs(residuals)
        if step % 2 == 0:
            smoothing = 0.2 * quantile(size, weight) + 1e-15
        coef = coef + regress(design, residuals, weight * smoothing / np.maximum(size, smoothing))
    return coef


def _concentrate(sample: Sample, coef: Floats, floor: float) -> _Candidate:
    """Move to the nearest fit that is tight on half of the rows, as an S-estimator does."""
    residuals, previous = sample.residuals(coef), np.inf
    for step in range(40):
        scale = max(bisquare.median_scale(residuals, sample.weight, sample.free_share), floor)
        if step >= 4 and scale > 0.95 * previous:
            break
        pull = sample.weight * bisquare.weights(residuals / (bisquare.SCALE_CUTOFF * scale))
        coef = coef + regress(sample.design, residuals, pull)
        residuals, previous = sample.residuals(coef), scale
    free_weight = sample.free_share * sample.weight.sum()
    for _ in range(3):
        equation = bisquare.scale_equation(residuals, sample.weight, scale, free_weight)
        scale = max(bisquare.improved_scale(scale, equation), floor)
    return _Candidate(Fit(coef, scale), residuals)


def _central_rows(sample: Sample, bulk: Floats, residuals: Floats) -> Iterator[Mask]:
    """Two guesses at the clean rows, from the least normal-looking projections of ``(x, y)``.

    Whitened, clean rows lie close to a hyperplane and a cluster of bad rows stands off it. The
    first guess is the half nearest the best such plane; the second leaves out any row that is far
    along any projection.
    """
    table = np.vstack([sample.design, sample.y])
    central = np.ones(len(bulk), dtype=bool)
    for sweep in range(2):
        weight = sample.weight * bulk * np.where(central, 1, LEFT_OUT)
        transform, mean = whitening(table, weight)
        if not len(transform):
            return
        points = transform @ (table - mean[:, None])
        projections = _pursue(points, weight / weight.sum(), [sample.y, residuals])
        center, radius = np.array([shortest_half(row, sample.weight) for row in projections]).T
        distance = np.abs(projections - center[:, None]) / (radius[:, None] + 1e-9)
        if sweep == 0:
            yield distance[radius.argmin()] <= 1 + 1e-9
        length = np.square(points).sum(axis=0)
        central &= (distance.max(axis=0) < 4.5) & (length < 3 * quantile(length, weight) + 3)
        if sample.weight @ central < 0.3 * sample.weight.sum():
            break
    yield central


def _pursue(points: Floats, share: Floats, hints: list[Floats]) -> Floats:
    """Projections of whitened ``points`` that are most or least peaked around their median.

    FastICA's fixed point for the contrast exp(-u^2), started from the extreme directions of
    kurtosis, the direction of skewness, and the directions that predict the ``hints``.
    """
    length = np.square(points).sum(axis=0)
    kurtosis = np.linalg.eigh((points * (share * length)) @ points.T)[1]
    predicted = (np.array([length, *hints]) * share) @ points.T
    directions = np.vstack([kurtosis[:, [0, -1]].T, predicted])
    directions = unit_rows(directions)
    projections = directions @ points
    for step in range(8):
        if step % 3 == 0:  # Medians cost more than the rest of a step.
            center = np.array([[quantile(row, share)] for row in projections])
        projections -= center
        squares = np.square(projections)
        kernel = np.exp(-np.minimum(squares, 50))
        curvature = (kernel * (1 - 2 * squares)) @ share
        moved = (kernel * projections) @ (points * share).T - curvature[:, None] * directions
        directions = unit_rows(moved * np.sign((moved * directions).sum(axis=1, keepdims=True)))
        projections = directions @ points
    return projections


def _subset_steps(sample: Sample, residuals: Floats, rng: np.random.Generator) -> Floats:
    """Steps (n_subsets, rank) from the first candidate to fits through ``rank`` random rows."""
    n_rows, rank = len(residuals), sample.rank
    if rank > MAX_SUBSET_RANK:
        return np.empty((0, rank))
    subsets = rng.integers(n_rows, size=(N_SUBSETS, rank))
    if n_rows < 10 * rank:  # So few rows that most draws would repeat one.
        subsets = rng.random((N_SUBSETS, n_rows)).argsort(axis=1)[:, :rank]
    rows = sample.design.T[subsets]
    length = np.linalg.norm(rows, axis=2, keepdims=True) + TINY
    rows, target = rows / length, residuals[subsets][..., None] / length
    # The ridge leaves alone what a subset does not determine, such as a category it lacks.
    normal = rows.mT @ rows + 1e-10 * np.eye(rank)
    return np.linalg.solve(normal, rows.mT @ target)[..., 0]


def _best_steps(sample: Sample, residuals: Floats, steps: Floats, among: Mask) -> Floats:
    """The steps with the smallest median residual on the rows ``among``: three if rows are few."""
    rows = np.flatnonzero(among)
    rows = rows[:: -(-len(rows) // SUBSET_SCORING_ROWS)]
    misfit = np.abs(residuals[rows] - steps @ sample.design[:, rows])
    middle = min((len(rows) + sample.rank) // 2, len(rows) - 1)
    order = np.sort(misfit, axis=1)[:, middle].argsort(kind="stable")
    return steps[order[: 3 if len(residuals) < 20 * sample.rank else 1]]


def _refit_groups(found: Survey, fit: Fit, floor: float) -> Fit:
    """Give each category the level of most of its rows, which a search on halves may not.

    Dummies have no far values, so least absolute deviations on them alone is safe.
    """
    sample, residuals = found.sample, found.sample.residuals(fit.coef)
    chosen = found.grouping.copy()
    chosen[0] |= found.basis.standardizer.fit_intercept
    groups = found.columns[chosen & found.basis.kept]
    weight = sample.weight * bulk_weight(found.columns)
    # Bounding the residuals' weights keeps one huge response from swamping the first step.
    shift = np.zeros(len(residuals))
    for _ in range(12):
        size = np.maximum(np.abs(residuals - shift), fit.scale / 2)
        shift += regress(groups, residuals - shift, weight / size) @ groups
    moved = _concentrate(sample, fit.coef + regress(sample.design, shift, weight), floor)
    reach = 3 * fit.scale
    before, after = (
        bisquare.total_loss(r / reach, sample.weight) for r in (residuals, moved.residuals)
    )
    return moved.fit if after < before else fit


def _elect(sample: Sample, fits: list[Fit]) -> Fit:
    """The fit with the smallest scale, unless another wins a vote of the rows."""
    winner, *others = sorted(fits, key=lambda fit: fit.scale)
    for other in others:
        if np.linalg.norm(other.coef - winner.coef) > 0.1 * winner.scale:
            winner = other if _outvotes(sample, other, winner) else winner
    return winner


def _outvotes(sample: Sample, challenger: Fit, holder: Fit) -> bool:
    """Whether clearly more rows belong to ``challenger`` than to ``holder``.

    A scale rewards a pile of bad rows for being tight, and a vote does not. A row votes for the
    nearer fit. Where the fits are g apart, a row that belongs to one has the expected vote
    erf(g / (2 sqrt(2) sigma)), so dividing by that counts the two populations fairly.
    """
    held, offered = sample.residuals(holder.coef), sample.residuals(challenger.coef)
    nearer = np.minimum(np.abs(held), np.abs(offered))
    sigma = 2 * quantile(nearer, sample.weight, 0.75 + sample.free_share / 4) + TINY
    clarity = erf(np.minimum(np.abs(held - offered), 20 * sigma) / (np.sqrt(8) * sigma))
    # Next to where the fits cross, a vote is a coin toss and must not be magnified without end.
    stake = np.minimum(clarity / 0.02, 1) / np.maximum(clarity, 0.3)
    stake *= _unpiled(held - offered, sample.weight)
    lead = (sample.weight * stake) @ np.sign(np.abs(held) - np.abs(offered))
    doubt = sample.weight @ (stake**2 * (1 - clarity**2)) + sample.rank
    return bool(lead > VOTE_MARGIN * np.sqrt(doubt))


def _unpiled(position: Floats, weight: Floats) -> Floats:
    """Below 1 where rows are over three times as dense along ``position`` as is typical."""
    edges, slab = equal_weight_bins(position, weight, 20)
    widths = np.diff(edges, prepend=position.min(), append=position.max()) + TINY
    return np.minimum(widths * 3, typical := np.median(widths))[slab] / typical
