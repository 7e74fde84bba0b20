"""The panels of coefficients: along a path, beside the usual fit's, and the absorbed effects."""

from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from steadfit.core.arrays import Floats, Indices
from steadfit.core.order_statistics import NORMAL_MAD, spread
from steadfit.display.plots.axes import (
    GUIDE,
    USUAL_COLOR,
    Panel,
    finish,
    legend,
    logarithmic,
    plain,
)
from steadfit.display.plots.points import Points
from steadfit.methods.fitted import Fit
from steadfit.model.effects import Effect
from steadfit.model.terms import raw_monomials
from steadfit.results.path import contamination_path
from steadfit.results.summary import RATIOS, coefficient_table

MOST_LINES, MOST_FAINT_LINES, MOST_INTERVALS = 8, 70, 12
_SCALED = "coefficient times its column's spread"
_UNITS = "Each is multiplied by its column's spread, except a category's."


def estimate_panels(fit: Fit, points: Points) -> list[Panel]:
    if "alpha" in fit.details and hasattr(fit.estimator, "coef_path_"):
        return _penalty_panels(fit)
    chosen, has_slopes = [], len(fit.curve.polynomial.coef) > 0
    if fit.curve.link == "identity" and not fit.predictor.effects:
        if has_slopes and fit.baseline is not None:
            caption = (
                "Least squares on all rows, and then with more and more of the flagged rows set "
                "aside, worst first. The last points are the estimates of the table. A steep line "
                f"is a coefficient that those rows decide. {_UNITS}"
            )
            draw = partial(_shares, fit=fit, points=points)
            chosen.append(Panel("Coefficients as contamination grows", caption, draw))
    elif has_slopes and fit.inference is not None and fit.baseline is not None:
        name = RATIOS.get(fit.details.get("family", ""), "estimate").replace("_", " ")
        caption = (
            f"Each {name} with its 95% interval, for the step that is written beside it. A cross "
            f"marks {fit.baseline.label}. Of more than {MOST_INTERVALS}, those on "
            "which the two fits differ most are drawn."
        )
        chosen.append(Panel(f"{name.capitalize()}s", caption, partial(_beside, fit=fit, name=name)))
    if fit.predictor.effects:
        effect = max(fit.predictor.effects, key=lambda one: len(one.values))
        caption = (
            "How the absorbed levels differ, for the effect that has most of them. A level with "
            "few rows is estimated roughly, which widens this."
        )
        draw = partial(_effects, effect=effect)
        chosen.append(Panel(f"The effects of {plain(effect.name, 30)}", caption, draw))
    return chosen


def _penalty_panels(fit: Fit) -> list[Panel]:
    path = Panel(
        "Coefficients as the penalty grows",
        "Each line is a coefficient, and the largest at the chosen penalty, the vertical line, are "
        f"named. A stronger penalty sets more of them to 0. {_UNITS}",
        partial(_penalties, fit=fit),
    )
    if not hasattr(fit.estimator, "cv_loss_se_"):
        return [path]
    caption = (
        "The loss on trusted rows that were held out of the fit, with one standard error on each "
        "side. The vertical line is the chosen penalty."
    )
    return [path, Panel("Cross-validation", caption, partial(_validation, fit=fit))]


def _shares(axes: Axes, title: str, fit: Fit, points: Points) -> None:
    path = contamination_path(fit, points.batch, points["outlier"])
    most = float(path.index[-1])
    path.loc[end := 1.25 * most or 1.0] = fit.curve.coefficients[1:]
    scaled = path * _spreads(fit, np.arange(path.shape[1]))
    _lines(axes, scaled, np.argsort((scaled.min() - scaled.max()).to_numpy()), MOST_LINES)
    size = np.abs(scaled.to_numpy())
    if 0 < (usual := size[-1].max()) < (wild := np.nanmax(size)) / 20:
        linear = 10 ** np.ceil(np.log10(usual))
        axes.set_yscale("symlog", linthresh=linear, linscale=max(1, np.log10(wild / usual)))
    axes.axvline(most, **GUIDE)
    finish(axes, title, "share of the rows set aside, worst first", _SCALED)
    ticks = [one for one in MaxNLocator(4).tick_values(0, most) if 0 < one <= most] if most else []
    labels = ["least squares", *(f"{100 * tick:.3g}%" for tick in ticks), "this fit"]
    axes.set_xticks([0, *ticks, end], labels)


def _penalties(axes: Axes, title: str, fit: Fit) -> None:
    model = fit.estimator
    entered = np.flatnonzero(model.coef_path_.any(axis=0))
    names, spreads = np.array(fit.design.encoding.names)[entered], _spreads(fit, entered)
    scaled = pd.DataFrame(model.coef_path_[:, entered] * spreads, model.alphas_, names)
    chosen = np.abs(model.coef_[entered] * spreads)
    order = np.lexsort([-scaled.abs().max().to_numpy(), -chosen])
    _lines(axes, scaled, order, min(int(np.count_nonzero(chosen)), MOST_LINES))
    _penalty_axis(axes, fit)
    finish(axes, title, "penalty alpha", _SCALED)


def _validation(axes: Axes, title: str, fit: Fit) -> None:
    alphas, loss, error = fit.estimator.alphas_, fit.estimator.cv_loss_, fit.estimator.cv_loss_se_
    axes.fill_between(alphas, loss - error, loss + error, color="#0072B2", alpha=0.2, linewidth=0)
    kept = f"{len(fit.details['support']):,} of {len(fit.design.encoding.names):,} columns"
    keys = axes.plot(alphas, loss, color="#0072B2", label="held-out loss")
    at = np.abs(alphas - fit.estimator.alpha_).argmin()
    keys += axes.plot(alphas[at], loss[at], "o", color="black", ms=4, label=f"chosen: {kept}")
    _penalty_axis(axes, fit)
    finish(axes, title, "penalty alpha", "mean Huber loss")
    legend(axes, keys)


def _penalty_axis(axes: Axes, fit: Fit) -> None:
    alphas = fit.estimator.alphas_
    if (alphas > 0).all():
        logarithmic(axes, alphas.min() / 1.2, alphas.max() * 1.2)
    elif len(positive := alphas[alphas > 0]):
        axes.set_xscale("symlog", linthresh=10 ** np.ceil(np.log10(positive.min())), linscale=0.5)
    axes.axvline(fit.estimator.alpha_, **GUIDE)


def _lines(axes: Axes, path: pd.DataFrame, order: Indices, n_named: int) -> None:
    """The first columns in this ``order`` are named, and some more are drawn faintly."""
    if len(faint := order[n_named : n_named + MOST_FAINT_LINES]):
        axes.plot(path.index, path.to_numpy()[:, faint], color="0.85", linewidth=0.8)
    keys = []
    for name, line in path.iloc[:, np.sort(order[:n_named])].items():
        marker = "o" if len(line) < 20 else None
        keys += axes.plot(line, marker=marker, markersize=3, linewidth=1.3, label=plain(name, 24))
    if keys:
        legend(axes, keys, 3)


def _spreads(fit: Fit, places: Indices) -> Floats:
    """Of the terms in these ``places``, to make their coefficients comparable. A dummy has 1."""
    (rows, weight), monomials = fit.design.sample, fit.curve.polynomial.monomials
    with np.errstate(all="ignore"):
        columns = np.nan_to_num(raw_monomials(monomials, rows.X)[places])
    return np.array(
        [
            1.0
            if ((column == 0) | (column == 1)).all()
            else spread(column - np.median(column), weight) / NORMAL_MAD
            for column in columns
        ]
    )


def _beside(axes: Axes, title: str, fit: Fit, name: str) -> None:
    table, usual = (
        coefficient_table(fit).iloc[int(fit.design.encoding.has_intercept) :],
        fit.baseline,
    )
    assert usual is not None
    gaps = ((table[usual.name] - table["estimate"]) / table["std_error"]).abs()
    order = np.argsort(-gaps.fillna(-1).to_numpy(), kind="stable")
    places = np.sort(order[:MOST_INTERVALS])
    steps, table = 10 ** np.round(np.log10(_spreads(fit, places))), table.iloc[places]
    values = table[["estimate", "lower", "upper", usual.name]].to_numpy().T * steps
    values[:, table["std_error"].isna()] = np.nan
    # The frame is set by the estimates, since one coefficient may have an endless interval.
    low, high = np.nanquantile(np.append(values[0], 0), [0, 1])
    reach = 2 * max(high - low, np.nanmedian(np.append(values[2] - values[1], 0))) or 1.0
    low, high = np.nanquantile(np.append(values.clip(low - reach, high + reach), 0), [0, 1])
    limits = np.array([low, high]) + np.array([-1, 1]) * (0.06 * (high - low) or 1.0)
    is_ratio = fit.curve.link != "identity"
    if is_ratio:
        limits = limits.clip(-300, 300)
        values = np.exp(values.clip(*limits))
        logarithmic(axes, *np.exp(limits))
    else:
        values = values.clip(*limits)
        axes.set_xlim(*limits)
    levels = np.arange(len(table))
    axes.axvline(float(is_ratio), **GUIDE)
    axes.hlines(levels, *axes.get_xlim(), color="0.9", linewidth=0.6, zorder=0)
    axes.hlines(levels, values[1], values[2], color="#0072B2", linewidth=1.5)
    keys = axes.plot(values[0], levels, "o", color="#0072B2", ms=4, label="this fit, 95% interval")
    keys += axes.plot(values[3], levels, "x", color=USUAL_COLOR, label=usual.label, clip_on=False)
    for level, term, step in zip(levels, table.index, steps, strict=True):
        text = plain(term) + f", per {step:,g}" * bool(step != 1)
        place = axes.get_yaxis_transform()
        axes.text(
            0.01, level - 0.015 * (len(table) + 1), text, transform=place, size=8, parse_math=False
        )
    axes.set(ylim=(len(table) - 0.5, -0.9), yticks=[])
    finish(axes, title, name + " (log scale)" * is_ratio, "")
    legend(axes, keys)


def _effects(axes: Axes, title: str, effect: Effect) -> None:
    values = effect.values.dropna().to_numpy()
    low, high = np.quantile(values, [0.05, 0.95])
    is_near = np.abs(values - (low + high) / 2) <= 3 * (high - low)
    n_bins = int(np.clip(2 * np.cbrt(len(values)), 8, 60))
    near = values[is_near] if is_near.any() else values
    margin = 1e-6 * (np.abs(near).max() or 1)  # Rounding alone would make bins of no width.
    counts, edges = np.histogram(near, n_bins, (near.min() - margin, near.max() + margin))
    axes.stairs(counts, edges, fill=True, color="#5fa4d0")
    axes.yaxis.set_major_locator(MaxNLocator(6, integer=True))
    far = f" ({len(values) - len(near):,} more lie beyond the frame)" * (len(near) < len(values))
    finish(axes, title, f"effect{far}", "levels")
