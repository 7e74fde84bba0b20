"""The panels of residuals: against leverage, against fitted values, and against normal scores."""

from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from scipy.special import ndtr, ndtri

from steadfit.core.arrays import Floats
from steadfit.core.solving.bisquare import OUTLIER_CUTOFF
from steadfit.display.plots.axes import GUIDE, Panel, finish, legend, logarithmic, plain, stretch
from steadfit.display.plots.points import Points
from steadfit.methods.fitted import Fit
from steadfit.model.residuals import Scaled
from steadfit.robust_glm import judge

# The rows that are simulated for a discrete law's reference curve, and how far that is trusted.
N_SIMULATED, SIMULATED_REACH = 10_000, 3.0
_LINE: dict[str, Any] = {"color": "0.3", "linewidth": 0.8, "zorder": 1}


def residual_panels(fit: Fit, points: Points, leverage_cutoff: float) -> list[Panel]:
    """A yes or no has two possible residuals, so only the first panel says anything of it."""
    has_classes = fit.curve.link == "logit" and points.batch.trials is None
    beyond = "Rows far from 0 have an outcome that the fit finds unlikely."
    chosen = [
        Panel(
            "Outlier map",
            "Each point is a row. "
            + (beyond if has_classes else "Rows above or below the band do not follow the fit.")
            + " Rows to the right of the vertical line have unusual features. Rows that are both "
            "would drag an ordinary fit the most.",
            partial(_outlier_map, points=points, fit=fit, cutoff=leverage_cutoff),
        )
    ]
    if has_classes:
        return chosen
    is_discrete = isinstance(fit.rule, judge.Judge) and fit.rule.family != "gamma"
    reference = (
        "The line shows rows simulated from the fit, since counts have steps of their own."
        if is_discrete
        else "Normal noise lies along the line."
        if isinstance(fit.rule, Scaled)
        else "Rows that follow the family lie along the line."
    )
    return [
        *chosen,
        Panel(
            "Residuals against fitted values",
            "The rows that follow the fit should form a level band. A curve suggests a missing "
            "term, and a funnel that the noise grows more than the fit has allowed for."
            + " Each small count forms a stripe, which is no fault."
            * is_discrete,
            partial(_residuals, points=points, fit=fit),
        ),
        Panel(
            "Normal quantile plot",
            f"{reference} Ends that bend away smoothly are heavy tails; points that break away "
            "from the rest are outliers.",
            partial(_quantiles, points=points, fit=fit, is_discrete=is_discrete),
        ),
    ]


def _outlier_map(axes: Axes, title: str, points: Points, fit: Fit, cutoff: float) -> None:
    is_stretched = stretch(axes, "x", points["leverage"], cutoff, from_zero=True)
    y_label = _residual_axis(axes, points, fit)
    axes.axvline(cutoff, **GUIDE)
    points.draw(axes, points["leverage"], points["std_residual"])
    x_label = "robust leverage: how unusual the features are" + " (squeezed far out)" * is_stretched
    finish(axes, title, x_label, y_label)
    legend(axes, points.keys)


def _residuals(axes: Axes, title: str, points: Points, fit: Fit) -> None:
    """The shape of the band is what this plot is for, so far rows get little room."""
    fitted, x_label = points["fitted"], f"fitted {plain(fit.design.target)}"
    if fit.curve.link == "log":
        ends = points.frame(np.log(np.maximum(fitted, 1e-300)), most_reach=0.7)
        logarithmic(axes, *np.exp(np.clip(ends, -700, 700)))
        x_label = f"fitted mean of {plain(fit.design.target)} (log scale)"
    else:
        axes.set_xlim(points.frame(fitted, most_reach=0.7))
    y_label = _residual_axis(axes, points, fit)
    axes.axhline(0, **_LINE)
    points.draw(axes, fitted, points["std_residual"])
    finish(axes, title, x_label, y_label)
    legend(axes, points.keys)


def _quantiles(axes: Axes, title: str, points: Points, fit: Fit, is_discrete: bool) -> None:
    order, counts = points["std_residual"].argsort(), points.stands_for
    scores, in_order = np.empty(len(counts)), counts[order]
    scores[order] = ndtri((in_order.cumsum() - in_order / 2) / counts.sum())
    reach = np.abs(scores).max() + 0.3
    axes.set_xlim(-reach, reach)
    y_label = _residual_axis(axes, points, fit)
    line = np.linspace(-1, 1, 200) * (min(reach, SIMULATED_REACH) if is_discrete else reach)
    axes.plot(line, np.quantile(_simulated(fit), ndtr(line)) if is_discrete else line, **_LINE)
    points.draw(axes, scores, points["std_residual"])
    finish(axes, title, "normal quantile", y_label)
    legend(axes, points.keys)


def _simulated(fit: Fit) -> Floats:
    """The residuals of responses that are drawn from the fitted law, at the table's own means."""
    rule, rows, rng = fit.rule, fit.design.sample[0], np.random.default_rng(0)
    assert isinstance(rule, judge.Judge)
    chosen = rng.integers(len(rows.y), size=N_SIMULATED)
    # Quantiles of a law whose mean is beyond any real count would take for ever.
    eta = fit.curve.linear_predictor(rows.X, rows.offset)[chosen].clip(-25, 25)
    trials = None if rows.trials is None else rows.trials[chosen]
    chances: Any = (np.arange(N_SIMULATED) + 0.5) / N_SIMULATED
    return rule.residuals(rule.quantiles(chances, eta, trials), eta, trials)


def _residual_axis(axes: Axes, points: Points, fit: Fit) -> str:
    kind, cutoff = "standardised" if isinstance(fit.rule, Scaled) else "deviance", OUTLIER_CUTOFF
    limits = np.array([-cutoff, cutoff])
    if isinstance(fit.rule, judge.Judge):  # A rare outcome is flagged only further out.
        kind, cutoff, rarity = "quantile", judge.OUTLIER_CUTOFF, fit.rule.window.rarity
        limits = ndtri(ndtr(-cutoff) * np.exp(np.minimum([rarity, -rarity], 0))) * [1, -1]
    is_stretched = stretch(axes, "y", np.append(points["std_residual"], limits), cutoff)
    for limit in limits:
        axes.axhline(limit, **GUIDE)
    return f"{kind} residual" + " (squeezed far out)" * is_stretched
