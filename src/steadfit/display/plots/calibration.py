"""Yes/no outcomes in bins, since single rows show nothing of a probability."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from scipy.special import ndtri

from steadfit.core.arrays import Floats, Indices
from steadfit.display.plots.axes import GUIDE, USUAL_COLOR, Panel, finish, legend, plain
from steadfit.display.plots.points import Points
from steadfit.methods.fitted import Fit

MOST_BINS, FEWEST_BINS, TRIALS_IN_A_BIN = 20, 4, 40


@dataclass(frozen=True)
class Bins:
    """Each row's bin and its ``weight`` in trials, and each bin's ``worth`` in independent ones."""

    places: Indices
    weight: Floats
    worth: Floats

    @classmethod
    def along(cls, x: Floats, points: Points, fit: Fit, fitted: Floats) -> "Bins":
        """Rows of one ``x`` share a bin. Bins are smaller where the ``fitted`` outcome is in doubt,
        or those of a rare outcome would nearly all be empty of it."""
        rows = points.batch
        trials = np.ones(len(x)) if rows.trials is None else rows.trials
        counts = rows.weight * points.stands_for
        weight = counts * trials
        # Weights that do not count repeats add no evidence, and unequal ones lose some (Kish).
        squares = weight * (1 if _counts_repeats(fit) else counts)
        n_bins = weight.sum() ** 2 / squares.sum() // TRIALS_IN_A_BIN
        values, ties = np.unique(x, return_inverse=True)
        mass = np.bincount(ties, weight * (np.sqrt(fitted * (1 - fitted)) + 0.01))
        middles = (mass.cumsum() - mass / 2) / mass.sum()
        places = (middles * np.clip(n_bins, FEWEST_BINS, MOST_BINS)).astype(np.intp)
        places = (np.arange(len(values)) if len(values) <= n_bins <= MOST_BINS else places)[ties]
        is_used = np.bincount(places, weight) > 0
        places = np.maximum(is_used.cumsum() - 1, 0)[places]
        return cls(places, weight, np.bincount(places, weight) ** 2 / np.bincount(places, squares))

    def mean(self, values: Floats) -> Floats:
        totals = np.bincount(self.places, self.weight * values)
        return totals / np.bincount(self.places, self.weight)

    def shares(self, y: Floats) -> Floats:
        """Each bin's share of successes, and the ends of Wilson's 95% interval: (3, n_bins)."""
        share, prior = self.mean(y).clip(0, 1), ndtri(0.975) ** 2 / self.worth
        middle, half = share + prior / 2, np.sqrt(prior * (share * (1 - share) + prior / 4))
        ends = np.array([middle - half, middle + half]) / (1 + prior)
        return np.array([share, ends[0].clip(0, share), ends[1].clip(share, 1)])


def _counts_repeats(fit: Fit) -> bool:
    """Standard errors that took the weights so have more degrees of freedom than there are rows."""
    design, inference = fit.design, fit.inference
    if not (design.parts.is_held and design.totals.weights_are_whole):
        return False
    return inference is None or inference.pooled_df > design.totals.n_rows


def draw_shares(axes: Axes, x: Floats, shares: Floats, label: str) -> Artist:
    axes.vlines(x, shares[1], shares[2], color="#0072B2", linewidth=1)
    return axes.plot(x, shares[0], "o", color="#0072B2", markersize=4, label=label, zorder=4)[0]


def calibration_panel(fit: Fit, points: Points) -> Panel:
    return Panel(
        "Calibration",
        "Rows are put in bins by their fitted probability. If that is right, each bin's observed "
        "share is near the diagonal, within its 95% interval. Flagged rows count too, so wrong "
        "labels pull the two ends towards the middle.",
        partial(_calibration, fit=fit, points=points),
    )


def _calibration(axes: Axes, title: str, fit: Fit, points: Points) -> None:
    def binned(fitted: Floats) -> tuple[Floats, Floats]:
        bins = Bins.along(fitted, points, fit, fitted)
        return bins.mean(fitted), bins.shares(points.batch.y)

    x, shares = binned(points["fitted"])
    keys, ends = [draw_shares(axes, x, shares, "this fit, with 95% intervals")], [x, *shares]
    if (usual := fit.baseline) is not None:
        x, shares = binned(usual.predictor.curve.evaluate(points.batch.X, points.batch.offset))
        keys += axes.plot(x, shares[0], "x", color=USUAL_COLOR, label=usual.label)
        ends += [x, shares[0]]
    low, high = np.quantile(np.concatenate(ends), [0, 1])
    limits = low - 0.05 * (high - low), high + 0.05 * (high - low)
    axes.plot(limits, limits, **GUIDE)
    axes.set(xlim=limits, ylim=limits)
    finish(axes, title, f"fitted probability of {outcome(fit)}", "observed share")
    legend(axes, keys)


def outcome(fit: Fit) -> str:
    """The event whose probability is fitted."""
    response = fit.design.response
    if response.classes:
        return f"{plain(response.name, 20)} = {plain(response.classes[1], 12)}"
    return "success" if response.trials else plain(response.name, 30)
