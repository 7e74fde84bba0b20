"""Choosing among candidate fits by a vote of the rows, which is our own step.

An S-estimator takes the least scale, and that rewards a cluster of bad rows for being tight.
"""

import numpy as np
from scipy.special import erf

from steadfit.core.arrays import TINY, Floats
from steadfit.core.order_statistics import equal_weight_bins, quantile, shortest_half
from steadfit.robust.regression import Fit
from steadfit.robust.sample import Sample

# Standard errors by which a candidate must outvote one with a smaller scale.
VOTE_MARGIN = 1.5


def is_alike(sample: Sample, coef: Floats, fit: Fit) -> bool:
    """Whether ``coef`` is so near ``fit``, on nearly all rows, as to lead to the same result."""
    gap = np.minimum(np.abs((coef - fit.coef) @ sample.design) / fit.scale, 5)
    return bool(sample.weight @ gap < 0.25 * sample.weight.sum())


def elect(sample: Sample, fits: list[Fit]) -> Fit:
    """The fit with the smallest scale, unless another wins a vote."""
    winner, *others = sorted(fits, key=lambda fit: fit.scale)
    for other in others:
        if not is_alike(sample, other.coef, winner) and _outvotes(sample, other, winner):
            winner = other
    return winner


def _outvotes(sample: Sample, challenger: Fit, holder: Fit) -> bool:
    """Whether clearly more rows belong to ``challenger`` than to ``holder``.

    A row votes for the nearer fit. Where the fits are g apart, a row that belongs to one has the
    expected vote erf(g / (2 sqrt(2) sigma)), so dividing by that counts both populations fairly.
    """
    held, offered = sample.residuals(holder.coef), sample.residuals(challenger.coef)
    votes = np.sign(np.abs(held) - np.abs(offered))
    nearer = np.minimum(np.abs(held), np.abs(offered))
    typical = quantile(nearer, sample.weight, 0.75 + sample.df_share / 4)
    sigma = 2 * min(typical, max(holder.scale, challenger.scale)) + TINY
    clarity = erf(np.minimum(np.abs(held - offered), 20 * sigma) / (np.sqrt(8) * sigma))
    # Next to where the fits cross, a vote is a coin toss and must not be magnified without end.
    stake = np.minimum(clarity / 0.02, 1) / np.maximum(clarity, 0.3)
    stake *= _voting_share((challenger.coef - holder.coef) @ sample.design, sample.weight)
    lead = (sample.weight * stake) @ votes
    doubt = sample.weight @ (stake**2 * (1 - clarity**2)) + sample.rank
    return bool(lead > VOTE_MARGIN * np.sqrt(doubt))


def _voting_share(position: Floats, weight: Floats) -> Floats:
    """Less than 1 for rows that crowd together along ``position``, and 0 for rows far out."""
    center, radius = shortest_half(position, weight)
    edges, slab = equal_weight_bins(position.round(9), weight, 20)
    widths = np.diff(edges, prepend=position.min(), append=position.max()) + 1e-9
    typical = np.sort(widths)[12]  # A cluster of under half of the rows fills at most 10 slabs.
    is_near = np.abs(position - center) <= 6 * max(radius, 3 * typical)
    return np.minimum(3 * widths / typical, 1)[slab] * is_near
