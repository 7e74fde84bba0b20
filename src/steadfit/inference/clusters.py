"""The variance of the summed scores when rows depend on each other within clusters.

Least squares gets the usual CR1. A robust fit gets Bell and McCaffrey's (2002) CR2, which undoes
each cluster's pull on the fit, with Imbens and Kolesar's (2016) degrees of freedom. Columns are
whitened throughout, so the clusters' weighted Gram matrices H sum to the identity.
"""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from steadfit.core.arrays import TINY, Floats, Indices
from steadfit.core.blocks import Block, RowBlocks
from steadfit.core.errors import InputError, counted
from steadfit.core.solving.linear_algebra import gram, inverse_root
from steadfit.inference.intervals import calibrated_df
from steadfit.inference.scores import ErrorModel, Weighed

FEW_CLUSTERS = 10
# CR2 needs a matrix for each cluster, so only the heaviest get it: those of over this leverage, up
# to so many clusters and cells. For the rest it would hardly differ from CR1.
HEAVY_LEVERAGE, MOST_HEAVY, MOST_CELLS = 0.01, 256, 2**21
# In a direction with this leverage a cluster is fitted exactly, as by a dummy of its own.
ALONE = 1 - 1e-8


@dataclass(frozen=True)
class Totals:
    """Sums by key, in ``pieces`` of keys (n_keys,) and sums (n_keys, n_sums) that may overlap."""

    pieces: tuple[tuple[Indices, Floats], ...]

    @classmethod
    def of(cls, keys: Indices, values: Floats) -> "Totals":
        order = keys.argsort(kind="stable")
        distinct, starts = np.unique(keys[order], return_index=True)
        return cls(((distinct, np.add.reduceat(values[order], starts)),))

    def plus(self, other: "Totals") -> "Totals":
        """Pieces wait until they outgrow the first, so that many blocks take linear time."""
        both = Totals(self.pieces + other.pieces)
        first, *rest = (len(keys) for keys, _ in both.pieces)
        return both.merged() if sum(rest) > first else both

    def merged(self) -> "Totals":
        if len(self.pieces) == 1:
            return self
        return Totals.of(*map(np.concatenate, zip(*self.pieces, strict=True)))


@dataclass(frozen=True)
class Clustered:
    """The scores' ``variance``, each direction's ``df``, and the number of clusters each way."""

    variance: Floats
    df: Floats
    counts: list[int]
    warnings: list[str]


def block_totals(block: Block, rows: Weighed) -> list[Totals]:
    """Each cluster's score and then its leverage: for each way, and for two ways' intersection."""
    assert block.clusters is not None
    used = (rows.weight > 0) | (rows.score != 0)
    columns, keys = rows.columns[:, used], list(block.clusters[used].T.astype(np.int64))
    leverage = np.einsum("ij,ij->j", columns, columns) * rows.weight[used]
    values = np.column_stack([(columns * rows.score[used]).T, leverage])
    if len(keys) == 2:
        mixed = keys[0].view(np.uint64) * np.uint64(0xBF58476D1CE4E5B9)
        mixed = (mixed ^ (mixed >> np.uint64(29))) * np.uint64(0x94D049BB133111EB)
        keys.append(mixed.view(np.int64) ^ keys[1])
    return [Totals.of(one, values) for one in keys]


def clustered(
    source: RowBlocks,
    weigh: Callable[[Block], Weighed],
    totals: list[Totals],
    errors: ErrorModel,
    *,
    n_used: float,
    directions: Floats,
    independent: Floats | None,
) -> Clustered:
    """``independent`` is the variance for independent rows, or None to stay with CR1.

    Otherwise one more pass is made, if any cluster is heavy.
    """
    tables = [one.merged().pieces[0] for one in totals]
    counts = [len(keys) for keys, _ in tables[:2]]
    warnings = _check_counts(errors.cluster, counts)
    spare = n_used - directions.shape[1]
    left = spare - errors.absorbed + errors.nested
    df = np.full(len(directions), min(counts) - 1.0)
    factor = min(counts) / (min(counts) - 1) * (n_used - 1) / left
    variances = [factor * (sums[:, :-1].T @ sums[:, :-1]) for _, sums in tables]
    if independent is None:
        return Clustered(_combined(variances, is_textbook=True), df, counts, warnings)

    heavy = [_heaviest(sums[:, -1], directions.shape[1]) for _, sums in tables[:2]]
    keys = [table[0][places] for table, places in zip(tables, heavy, strict=False)]
    if any(map(len, heavy)):
        summary = partial(_block_moments, weigh, keys)
        moments = source.summarize("Standard errors, pass 3", summary, operator.add)
        for way, own in enumerate(np.split(moments, [len(keys[0])])[: len(heavy)]):
            if not len(own):
                continue
            sums, heaviest = tables[way][1], _Heavy.of(own)
            light = np.delete(sums, heavy[way], axis=0)
            variances[way] = factor * (light[:, :-1].T @ light[:, :-1])
            variances[way] += heaviest.variance(sums[heavy[way], :-1], independent) * (spare / left)
            df = np.minimum(df, heaviest.df(directions, light[:, -1]))
            if 0 < 2 * heaviest.n_alone < len(own):
                warnings.append(
                    f"Some coefficient rests on a single cluster of {errors.cluster[way]!r}, which "
                    "cannot show how clusters vary. Its standard error takes the rows of that "
                    "cluster for independent, and may be far too small."
                )
    return Clustered(_combined(variances, is_textbook=False), df, counts, warnings)


def _check_counts(names: tuple[str, ...], counts: list[int]) -> list[str]:
    for name, count in zip(names, counts, strict=True):
        if count < 2:
            raise InputError(
                f"All fitted rows are in one cluster of {name!r}. Clustered errors need at least "
                f"2 clusters, and {FEW_CLUSTERS} or more to be reliable."
            )
    return [
        f"There are only {counted(count, 'cluster')} of {name!r}. With fewer than {FEW_CLUSTERS}, "
        "clustered errors are unreliable."
        for name, count in zip(names, counts, strict=True)
        if count < FEW_CLUSTERS
    ]


def _combined(variances: list[Floats], is_textbook: bool) -> Floats:
    """Two ways give ``V_1 + V_2 - V_12`` (Cameron, Gelbach and Miller, 2011).

    By chance that can be tiny or negative. Without negative correlations the truth is at least half
    of ``V_1 + V_2`` in every direction, so we hold it there; the textbook's only where negative.
    """
    if len(variances) == 1:
        return variances[0]
    both = variances[0] + variances[1]
    root = inverse_root(both)
    shares, axes = np.linalg.eigh(root @ variances[2] @ root.T)
    if is_textbook and np.linalg.eigvalsh(both - variances[2])[0] >= -1e-12 * both.trace():
        return both - variances[2]
    is_held = shares > (1 if is_textbook else 0.5)
    return gram(both @ root.T @ axes, np.where(is_held, 0.5, 1 - shares))


def _heaviest(leverage: Floats, n_columns: int) -> Indices:
    """Clusters that tie are all taken or all left, so that their labels do not matter."""
    most = min(MOST_HEAVY, MOST_CELLS // (n_columns + 2) ** 2)
    next_one = np.partition(leverage, -most - 1)[-most - 1] if len(leverage) > most else 0
    return np.flatnonzero(leverage > max(next_one, HEAVY_LEVERAGE) * (1 + 1e-9))


def _block_moments(weigh: Callable[[Block], Weighed], keys: list[Indices], block: Block) -> Floats:
    """For each of the clusters, the Gram matrices of ``[z, 1, psi]`` under two weights.

    The first is the fit's, and the second is in proportion to the variance of a row's score.
    """
    assert block.clusters is not None
    rows = weigh(block)
    psi = np.divide(rows.psi, rows.taper, out=np.zeros(len(block.y)), where=rows.taper > 0)
    columns = np.vstack([rows.columns, np.ones(len(psi)), psi])
    weights = rows.weight, rows.weight * rows.prior * rows.taper
    moments = []
    for labels, wanted in zip(block.clusters.T.astype(np.int64), keys, strict=True):
        order = labels.argsort(kind="stable")
        ends = labels[order].searchsorted(wanted), labels[order].searchsorted(wanted, "right")
        for members in (order[start:stop] for start, stop in zip(*ends, strict=True)):
            moments.append([gram(columns[:, members], weight[members]) for weight in weights])
    return np.array(moments)


@dataclass(frozen=True)
class _Heavy:
    """For each heavy cluster: H, ``(I - H)^(-1/2)``, and its score's variance in a working model.

    In that model, the rows of a cluster share one random effect. ``alone`` projects onto the
    directions that a single cluster decides.
    """

    leverage: Floats
    adjustment: Floats
    working: Floats
    alone: Floats
    n_alone: int

    @classmethod
    def of(cls, moments: Floats) -> "_Heavy":
        plain, squared = moments[:, 0], moments[:, 1]
        values, vectors = np.linalg.eigh(plain[:, :-2, :-2])
        is_alone = values > ALONE
        stretch = ~is_alone / np.sqrt(1 - np.minimum(values, ALONE))
        alone = vectors.transpose(0, 2, 1)[is_alone]
        rho, sums = _intraclass(plain[:, -2, -2:], squared[:, -2:, -2:]), plain[:, -2, :-2]
        return cls(
            plain[:, :-2, :-2],
            (vectors * stretch[:, None]) @ vectors.transpose(0, 2, 1),
            (1 - rho) * squared[:, :-2, :-2] + rho * sums[:, :, None] * sums[:, None],
            alone.T @ alone,
            int(is_alone.any(axis=1).sum()),
        )

    def variance(self, scores: Floats, independent: Floats) -> Floats:
        """A cluster's score is 0 where it is alone, and there its rows stand in for it."""
        adjusted = np.einsum("gij,gj->gi", self.adjustment, scores)
        return np.asarray(adjusted.T @ adjusted + self.alone @ independent @ self.alone)

    def df(self, directions: Floats, light_leverage: Floats) -> Floats:
        """From the traces of C, C^2 and C^3, for the adjusted scores' covariance C along each."""
        rest = np.eye(directions.shape[1]) - self.leverage.sum(axis=0)
        whole = self.working.sum(axis=0) + rest
        shares = light_leverage / (light_leverage.sum() + TINY)
        squares, cubes, traces = shares @ shares, np.square(shares) @ shares, []
        for direction in directions:
            adjusted = self.adjustment @ direction
            own, pull = (
                (part @ adjusted[:, :, None])[:, :, 0] for part in (self.working, self.leverage)
            )
            half = (pull @ whole / 2 - own) @ pull.T
            covariance = np.diag((own * adjusted).sum(axis=1)) + half + half.T
            light, alone = direction @ rest @ direction, direction @ self.alone @ direction
            total = covariance.trace() + light + alone + 1e-30
            covariance, light = covariance / total, light / total
            second = np.square(covariance).sum() + light**2 * squares
            traces.append([second, np.vdot(covariance @ covariance, covariance) + light**3 * cubes])
        return calibrated_df(*np.clip(traces, 1e-30, 1).T)


def _intraclass(sums: Floats, squares: Floats) -> float:
    """The mean product of two residuals in a cluster, over the mean square of one."""
    pairs = np.square(sums).sum(axis=0) - np.einsum("gii->i", squares)
    variance = squares[:, 1, 1].sum() / (squares[:, 0, 0].sum() + TINY)
    return float(np.clip(pairs[1] / (max(pairs[0], 0) * variance + 1e-200), 0, 1))
