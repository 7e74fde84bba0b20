"""Choosing among candidate fits by a vote of the rows."""

import numpy as np
from scipy.special import erf

from steadfit.core.arrays import TINY, Floats
from steadfit.core.bisquare import EFFICIENT_CUTOFF, losses
from steadfit.core.order_statistics import equal_weight_bins, quantile, shortest_half
from steadfit.robust.regression import Fit, is_significant
from steadfit.robust.sample import Sample

# Standard errors by which a candidate must outvote one with a smaller scale.
VOTE_MARGIN = 1.5


def is_alike(sample: Sample, coef: Floats, fit: Fit) -> bool:
    """Whether ``coef`` is so near ``fit``, on nearly all rows, as to lead to the same result."""
    gap = np.minimum(np.abs((coef - fit.coef) @ sample.design) / fit.scale, 5)
    return bool(sample.weight @ gap < 0.25 * sample.weight.sum())


def elect(sample: Sample, fits: list[Fit], bulk: Floats) -> Fit:
    """The fit with the smallest scale, unless another wins a vote. ``bulk`` is `bulk_weight`."""
    winner, *others = sorted(fits, key=lambda fit: fit.scale)
    for other in others:
        if not is_alike(sample, other.coef, winner):
            winner = other if _outvotes(sample, other, winner, bulk) else winner
    return winner


def _outvotes(sample: Sample, challenger: Fit, holder: Fit, bulk: Floats) -> bool:
    """Whether clearly more rows belong to ``challenger`` than to ``holder``.

    A scale rewards a pile of bad rows for being tight, and a vote does not. A row votes for the
    nearer fit. Where the fits are g apart, a row that belongs to one has the expected vote
    erf(g / (2 sqrt(2) sigma)), so dividing by that counts the two populations fairly.
    """
    held, offered = sample.residuals(holder.coef), sample.residuals(challenger.coef)
    votes = np.sign(np.abs(held) - np.abs(offered))
    if sample.weight @ votes < -sample.weight.sum() / 2:
        return False
    nearer = np.minimum(np.abs(held), np.abs(offered))
    typical = quantile(nearer, sample.weight, 0.75 + sample.df_share / 4)
    sigma = 2 * min(typical, max(holder.scale, challenger.scale)) + TINY
    clarity = erf(np.minimum(np.abs(held - offered), 20 * sigma) / (np.sqrt(8) * sigma))
    # Next to where the fits cross, a vote is a coin toss and must not be magnified without end.
    stake = np.minimum(clarity / 0.02, 1) / np.maximum(clarity, 0.3)
    gap = (challenger.coef - holder.coef) @ sample.design
    share = _voting_share(gap, sample.weight, sigma) * np.minimum(10 * np.sqrt(bulk), 1)
    if sample.weight @ votes <= 0:
        # To overrule rows that have little vote, the voters must have a real complaint.
        reach = EFFICIENT_CUTOFF * sigma / 2
        before, after = losses(np.minimum(np.abs([held, offered]), reach) / reach)
        complaint = (sample.weight * share) @ (before - after)
        if not is_significant(complaint, sample.rank):
            return False
    stake *= share
    lead = (sample.weight * stake) @ votes
    doubt = sample.weight @ (stake**2 * (1 - clarity**2)) + sample.rank
    return bool(lead > VOTE_MARGIN * np.sqrt(doubt))


def _voting_share(position: Floats, weight: Floats, sigma: float) -> Floats:
    """Less than 1 for rows that are piled up along ``position``, and 0 for rows far out."""
    center, radius = shortest_half(position, weight)
    if radius < 0.15 * sigma:  # The fits differ only on a group, such as a category: let it decide.
        return np.ones(len(position))
    edges, slab = equal_weight_bins(position.round(9), weight, 20)
    widths = np.diff(edges, prepend=position.min(), append=position.max()) + 1e-9
    typical = np.sort(widths)[12]  # A pile of under half of the rows fills at most 10 slabs.
    is_near = np.abs(position - center) <= 6 * max(radius, 3 * typical)
    return np.minimum(3 * widths / typical, 1)[slab] * is_near
