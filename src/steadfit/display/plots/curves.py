"""The fit along one column, on the scale of the mean, with the rows around it."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import matplotlib.dates
import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from scipy.special import expit, logit

from steadfit.core.arrays import Floats
from steadfit.core.errors import InputError, listed
from steadfit.display.plots.axes import USUAL_COLOR, Panel, finish, legend, plain
from steadfit.display.plots.calibration import Bins, draw_shares, outcome
from steadfit.display.plots.points import FRAME_REACH, MOST_POINTS, Points
from steadfit.files.columns import is_categorical
from steadfit.formula.expressions import Categories, Column, columns_in, vector
from steadfit.methods.fitted import Fit
from steadfit.model.predictor import Predictor

# Days from 1970 to the years 2 and 9998. Matplotlib has no dates beyond.
DATE_RANGE = (-718_000.0, 2_932_000.0)


@dataclass(frozen=True)
class _Typical:
    """One ``row`` with each column's median, or its most common category, in the ``sample``."""

    row: pd.DataFrame
    sample: pd.DataFrame

    @classmethod
    def of(cls, fit: Fit) -> "_Typical":
        sample = fit.design.sample[0].cells.table[list(fit.design.encoding.inputs)]
        numbers = sample.select_dtypes("float64")
        middles = np.sort(numbers.to_numpy(), axis=0)[[len(sample) // 2]]
        others = {}
        for name in sample.columns.difference(numbers.columns):
            column = sample[name]
            if is_categorical(column):
                place = (column == column.mode().iloc[0]).to_numpy().argmax()
            else:
                place = column.array.argsort()[len(column) // 2]
            others[name] = column.array.take([place])
        row = pd.DataFrame(middles, columns=numbers.columns)
        return cls(pd.concat([row, pd.DataFrame(others, [0])], axis=1), sample)

    def rows(self, count: int) -> pd.DataFrame:
        return self.row.iloc[np.zeros(count, dtype=np.intp)].reset_index(drop=True)

    def evaluate(self, predictor: Predictor, table: pd.DataFrame, *, band: bool = False) -> Floats:
        """Absorbed effects are held at their means, since no one level is typical."""
        interval = "confidence" if band else None
        level = sum(np.nanmean(effect.at(self.sample)) for effect in predictor.effects)
        with np.errstate(all="ignore"):
            return replace(predictor, effects=()).evaluate(table, interval) + level


def curve_panels(fit: Fit, points: Points, names: list[str], feature: str | None) -> list[Panel]:
    """One or none. The ``feature`` is among the ``names``: by default, the one of most effect."""
    if feature is not None and feature not in names:
        raise InputError(f"feature must be a numeric column of the formula: {listed(names)}.")
    if fit.design.encoding.not_rowwise or not names:
        return []
    typical = _Typical.of(fit)
    feature = _strongest(fit, typical, names) if feature is None else feature
    is_binned = fit.curve.link == "logit"
    caption = (
        "The fitted probability, with the observed share in bins of rows and its 95% interval."
        if is_binned
        else f"The fitted {'mean' if fit.curve.link == 'log' else 'function'}, with the rows "
        "around it."
    )
    if len(fit.design.encoding.inputs) > 1:
        caption += (
            f" The other columns{' and the effects' * bool(fit.predictor.effects)} are held at "
            f"typical values, and each {'bin' if is_binned else 'row'} is moved to match."
        )
    draw = partial(_fit, fit=fit, points=points, typical=typical, feature=feature)
    return [Panel(f"The fit along {plain(feature, 30)}", caption, draw)]


def _strongest(fit: Fit, typical: _Typical, names: list[str]) -> str:
    values = np.column_stack([vector(Column(name), typical.sample) for name in names])
    ends = np.quantile(values, [0.1, 0.9], axis=0, method="nearest")
    cells = np.tile([vector(Column(name), typical.row)[0] for name in names], (len(names), 2, 1))
    places = np.arange(len(names))
    cells[places, :, places] = ends.T
    moved = pd.DataFrame(cells.reshape(-1, len(names)), columns=names)
    table = pd.concat([typical.rows(len(moved)).drop(columns=names), moved], axis=1)
    fitted = typical.evaluate(fit.predictor, table)[0].reshape(-1, 2)
    with np.errstate(invalid="ignore"):
        return names[np.nan_to_num(np.abs(fitted[:, 1] - fitted[:, 0])).argmax()]


def _fit(axes: Axes, title: str, fit: Fit, points: Points, typical: _Typical, feature: str) -> None:
    predictor, is_alone = fit.predictor, len(fit.design.encoding.inputs) == 1
    x = vector(Column(feature), points.batch.cells.table)
    is_date = (column := points.batch.cells.table[feature]).dtype.kind == "M"
    limits = points.frame(x)
    axes.set_xlim(*(np.clip(limits, *DATE_RANGE) if is_date else limits))
    grid = _grid(fit, feature, x, limits, is_date)
    cells: Any = grid
    if is_date:  # A number of days has no time zone, and a month or a weekday needs one.
        cells = column.array.take((order := x.argsort())[x[order].searchsorted(grid)])
    table = typical.rows(len(grid)).assign(**{feature: cells})
    has_band = predictor.curve.uncertainty is not None and not predictor.effects
    curves = typical.evaluate(predictor, table, band=has_band)
    is_inside = (limits[0] <= grid) & (grid <= limits[1])
    inside, (mean, *band) = grid[is_inside], curves[:, is_inside]
    label = "fit" + ", with 95% band" * has_band
    keys: list[Artist] = [*axes.plot(inside, mean, color="black", lw=1.5, label=label, zorder=3)]
    if band:
        axes.fill_between(inside, band[0], band[1], color="black", alpha=0.12, linewidth=0)
    if (usual := fit.baseline) is not None:
        line = typical.evaluate(usual.predictor, table)[0, is_inside]
        keys += axes.plot(inside, line, "--", color=USUAL_COLOR, lw=1.2, label=usual.label)

    if fit.curve.link == "logit":
        bins = Bins.along(x, points, fit, points["fitted"])
        middles, shares = _moved_bins(bins, points, x, grid, curves[0])
        keys.append(draw_shares(axes, middles, shares, "observed"))
        y_label = f"probability of {outcome(fit)}"
    else:
        y = points["observed"] if is_alone else _moved_rows(fit, points, x, grid, curves[0])
        axes.set_ylim(points.frame(y, most_reach=1.0 if fit.curve.link == "log" else FRAME_REACH))
        points.draw(axes, x, y)
        y_label = plain(fit.design.target, 30)
    in_days = " (days)" * (fit.design.encoding.inputs[feature] == "date" and not is_date)
    finish(axes, title, plain(feature) + in_days, y_label + ", others typical" * (not is_alone))
    if is_date:
        _with_dates(axes)
    legend(axes, keys)


def _with_dates(axes: Axes) -> None:
    """Matplotlib counts days as the fit does, unless a user has moved its epoch."""
    dates: Any = matplotlib.dates  # It has no types.
    if dates.date2num(np.datetime64("1970-01-01")) == 0:
        axes.xaxis.set_major_locator(locator := dates.AutoDateLocator(minticks=3, maxticks=8))
        axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))


def _grid(fit: Fit, feature: str, x: Floats, limits: tuple[float, float], is_date: bool) -> Floats:
    """The rows' own values, or their quantiles; and others between, except for dates and levels."""
    grid = np.unique(x)
    if len(grid) > MOST_POINTS:
        grid = grid[np.linspace(0, len(grid) - 1, MOST_POINTS // 5).astype(np.intp)]
    grouping = (one for one in fit.design.encoding.factors if isinstance(one, Categories))
    if is_date or any(feature in columns_in(factor) for factor in grouping):
        return grid
    return np.union1d(grid, np.linspace(max(grid[0], limits[0]), min(grid[-1], limits[1]), 200))


def _moved_rows(fit: Fit, points: Points, x: Floats, grid: Floats, curve: Floats) -> Floats:
    """Each keeps its residual or, if the mean's logarithm is fitted, its ratio to the mean."""
    level = np.interp(x, grid, curve)
    with np.errstate(all="ignore"):
        if fit.curve.link == "log":
            return level * (points["observed"] / points["fitted"])
        return level + points["residual"]


def _moved_bins(
    bins: Bins, points: Points, x: Floats, grid: Floats, curve: Floats
) -> tuple[Floats, Floats]:
    """Each keeps the ratio of its observed odds to its fitted ones, and stands at its median."""
    middles = np.asarray(pd.Series(x).groupby(bins.places).median(), dtype=np.float64)
    wanted, fitted = np.interp(middles, grid, curve), bins.mean(points["fitted"])
    log_odds = logit(np.clip([wanted, fitted], 1e-12, 1 - 1e-12))
    return middles, expit(logit(bins.shares(points.batch.y)) + log_odds[0] - log_odds[1])
