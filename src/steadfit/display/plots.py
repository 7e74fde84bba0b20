"""The diagnostic plots. Each is a panel that can be drawn alone or with the others."""

import io
from functools import partial

import numpy as np
import pandas as pd
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import PercentFormatter
from scipy.special import ndtri

from steadfit.core import notices
from steadfit.core.arrays import Floats
from steadfit.core.bisquare import OUTLIER_CUTOFF
from steadfit.core.errors import InputError, listed
from steadfit.core.order_statistics import NORMAL_MAD, spread
from steadfit.display.axes import GUIDE, STYLES, Panel, Points, finish, legend, plain, stretch
from steadfit.files.columns import is_categorical
from steadfit.formula.expressions import Column, vector
from steadfit.model.predictor import Predictor
from steadfit.results.path import contamination_path
from steadfit.results.rows import RowDiagnostics

PANEL_INCHES = (5.2, 4.2)
MOST_LINES = 8


def panels(diagnosis: RowDiagnostics, feature: str | None = None) -> list[Panel]:
    """Those that apply. ``feature`` is the numeric column along which the fit is drawn."""
    points, fit = Points.of(diagnosis.shown[1]), diagnosis.fit
    has_classes = fit.curve.link == "logit"
    chosen = [
        Panel(
            "Outlier map",
            "Each point is a row. Rows above or below the band do not follow the fit. Rows to the "
            "right of the vertical line have unusual features. Rows that are both would drag an "
            "ordinary fit the most.",
            partial(_outlier_map, points=points, cutoff=diagnosis.inspector.scatter.cutoff),
        ),
        Panel(
            "Residuals against fitted values",
            "Each class forms one curve. A row far from 0 has a label that the fit finds unlikely."
            if has_classes
            else "The rows that follow the fit should form a level band. A curve suggests a "
            "missing term, and a funnel that the noise grows more than the fit has allowed for.",
            partial(_residuals, points=points, target=diagnosis.design.target),
        ),
    ]
    if not has_classes:
        chosen.append(
            Panel(
                "Normal quantile plot",
                "Normal noise lies along the line. Ends that bend away smoothly are heavy tails; "
                "points that break away from the rest are outliers.",
                partial(_quantiles, points=points, diagnosis=diagnosis),
            )
        )
    if (feature := _feature_to_draw(diagnosis, feature)) is not None:
        caption = "The fitted function, with the rows around it."
        if len(diagnosis.design.encoding.inputs) > 1:
            caption += (
                " The other columns are held at typical values, and each row is moved to match."
            )
        draw = partial(_fit, points=points, diagnosis=diagnosis, feature=feature)
        chosen.append(Panel(f"The fit along {plain(feature, 30)}", caption, draw))
    if hasattr(fit.estimator, "coef_path_"):
        caption = (
            "Each line is a coefficient, times the spread of its column. A stronger penalty sets "
            "more of them to 0. The vertical line is the chosen one."
        )
        chosen.append(
            Panel(
                "Coefficients as the penalty grows",
                caption,
                partial(_penalties, diagnosis=diagnosis),
            )
        )
    elif fit.baseline and fit.estimator is not None and fit.curve.link == "identity":
        caption = (
            "The default robust fit, allowed to distrust a growing share of the rows. At 0 it is "
            "least squares. Where the lines turn flat, the share covers all of the harmful rows. "
            "Each coefficient is multiplied by the spread of its column."
        )
        chosen.append(
            Panel(
                "Coefficients as contamination grows",
                caption,
                partial(_shares, diagnosis=diagnosis),
            )
        )
    return chosen


def draw_all(figure: Figure, chosen: list[Panel]) -> Figure:
    n_columns = 3 if len(chosen) > 4 else min(len(chosen), 2)
    n_rows = -(-len(chosen) // n_columns)
    figure.set_size_inches(PANEL_INCHES[0] * n_columns, PANEL_INCHES[1] * n_rows)
    figure.set_layout_engine("constrained")
    for place, panel in enumerate(chosen, start=1):
        panel.draw(figure.add_subplot(n_rows, n_columns, place), panel.title)
    return figure


def picture(chosen: list[Panel], kind: str) -> bytes:
    """As "png", "pdf" or "svg". The last leaves text to the browser, which has more fonts."""
    stream = io.BytesIO()
    with (
        rc_context({"svg.fonttype": "none", "svg.hashsalt": "steadfit"}),
        notices.ignoring("Glyph .* missing|Matplotlib currently does not support"),
    ):
        undated = {"Date": None} if kind == "svg" else None
        draw_all(Figure(), chosen).savefig(stream, format=kind, dpi=150, metadata=undated)
    return stream.getvalue()


def _outlier_map(axes: Axes, title: str, points: Points, cutoff: float) -> None:
    is_stretched = stretch(axes, "x", points["leverage"], cutoff, from_zero=True)
    y_label = _residual_axis(axes, points)
    axes.axvline(cutoff, **GUIDE)
    points.draw(axes, points["leverage"], points["std_residual"])
    x_label = "robust leverage: how unusual the features are" + " (log far out)" * is_stretched
    finish(axes, title, x_label, y_label)
    legend(axes, _keys(points))


def _residuals(axes: Axes, title: str, points: Points, target: str) -> None:
    # The shape of the band is what this plot is for, so far rows get little room.
    axes.set_xlim(points.frame(points["fitted"], most_reach=0.7))
    y_label = _residual_axis(axes, points)
    axes.axhline(0, color="0.3", linewidth=0.8, zorder=1)
    points.draw(axes, points["fitted"], points["std_residual"])
    finish(axes, title, f"fitted {plain(target)}", y_label)
    legend(axes, _keys(points))


def _quantiles(axes: Axes, title: str, points: Points, diagnosis: RowDiagnostics) -> None:
    _, frame, counts = diagnosis.shown
    order = frame["std_residual"].to_numpy().argsort()
    ranks = np.empty(len(counts))
    ranks[order] = counts[order].cumsum() - counts[order] / 2
    scores = ndtri(ranks[points.positions] / counts.sum())
    reach = np.abs(scores).max() + 0.3
    axes.set_xlim(-reach, reach)
    y_label = _residual_axis(axes, points)
    line = np.linspace(-reach, reach, 200)
    axes.plot(line, line, color="0.3", linewidth=0.8, zorder=1)
    points.draw(axes, scores, points["std_residual"])
    finish(axes, title, "normal quantile", y_label)
    legend(axes, _keys(points))


def _residual_axis(axes: Axes, points: Points) -> str:
    is_stretched = stretch(axes, "y", points["std_residual"], OUTLIER_CUTOFF)
    for side in (-1, 1):
        axes.axhline(side * OUTLIER_CUTOFF, **GUIDE)
    return "standardised residual" + " (log scale far out)" * is_stretched


def _keys(points: Points) -> list[Line2D]:
    return [
        Line2D([], [], color=color, marker=marker, markersize=4, linestyle="", label=kind)
        for kind, (color, marker) in STYLES.items()
        if (points["kind"] == kind).any()
    ]


def _feature_to_draw(diagnosis: RowDiagnostics, wanted: str | None) -> str | None:
    """By default, the numeric column along which the fit moves most."""
    encoding, names = diagnosis.design.encoding, list(diagnosis.inspector.measures)
    if wanted is not None and wanted not in names:
        raise InputError(f"feature must be a numeric column of the formula: {listed(names)}.")
    is_adjustable = diagnosis.fit.curve.link == "identity" or len(encoding.inputs) == 1
    if encoding.not_rowwise or not (names and is_adjustable):
        return None
    if wanted is not None:
        return wanted
    sample = diagnosis.design.sample[0].cells.table
    ends = np.quantile(
        np.column_stack([vector(Column(name), sample) for name in names]),
        [0.1, 0.9],
        axis=0,
        method="nearest",
    )
    table = _typical(diagnosis, 2 * len(names))
    for place, name in enumerate(names):
        cells = np.array(vector(Column(name), table))
        cells[2 * place : 2 * place + 2] = ends[:, place]
        table[name] = cells
    fitted = diagnosis.fit.predictor.evaluate(table)[0].reshape(-1, 2)
    return names[np.nan_to_num(np.abs(fitted[:, 1] - fitted[:, 0])).argmax()]


def _typical(diagnosis: RowDiagnostics, n_rows: int) -> pd.DataFrame:
    """Copies of a row with each column's median, or its most common category."""
    sample = diagnosis.design.sample[0].cells.table
    columns = {}
    for name in diagnosis.design.encoding.inputs:
        column = sample[name]
        if is_categorical(column):
            place = (column == column.mode().iloc[0]).to_numpy().argmax()
        else:
            place = column.to_numpy().argsort()[len(column) // 2]
        columns[name] = column.array.take(np.full(n_rows, place))
    return pd.DataFrame(columns)


def _fit(axes: Axes, title: str, points: Points, diagnosis: RowDiagnostics, feature: str) -> None:
    design, predictor = diagnosis.design, diagnosis.fit.predictor
    is_alone = len(design.encoding.inputs) == 1

    def along(values: Floats, predictor: Predictor, interval: str | None = None) -> Floats:
        table = _typical(diagnosis, len(values)).assign(**{feature: values})
        return predictor.evaluate(table, interval)

    x = vector(Column(feature), diagnosis.shown[0].cells.table)[points.positions]
    y = points["observed"] if is_alone else along(x, predictor)[0] + points["residual"]
    axes.set(xlim=points.frame(x), ylim=points.frame(y))
    shown = x.clip(*axes.get_xlim())
    grid = np.linspace(shown.min(), shown.max(), 300)
    has_band = predictor.curve.uncertainty is not None and not predictor.effects
    fit, *band = along(grid, predictor, "confidence" if has_band else None)
    keys = axes.plot(grid, fit, color="black", linewidth=1.5, label="fit", zorder=3)
    if band:
        axes.fill_between(grid, band[0], band[1], color="black", alpha=0.12, linewidth=0)
        keys[0].set_label("fit, with 95% band")
    if (baseline := diagnosis.fit.baseline) is not None:
        plainly = along(grid, baseline.predictor)[0]
        keys += axes.plot(
            grid,
            plainly,
            "--",
            color="#9B4F96",
            linewidth=1.2,
            label=baseline.name.replace("_", " "),
        )
    points.draw(axes, x, y)
    y_label = plain(design.target, 30) + ", other columns held typical" * (not is_alone)
    finish(axes, title, plain(feature), y_label)
    legend(axes, keys)


def _shares(axes: Axes, title: str, diagnosis: RowDiagnostics) -> None:
    rows, weight = diagnosis.design.sample
    path = contamination_path(diagnosis.fit)
    _lines(axes, path, diagnosis)
    axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    is_sampled = bool((weight > rows.weight).any())
    sampled = f", on a sample of {len(weight):,}" if is_sampled else ""
    finish(
        axes,
        title,
        f"contamination: share of rows that may be wrong{sampled}",
        "coefficient times its column's spread",
    )


def _penalties(axes: Axes, title: str, diagnosis: RowDiagnostics) -> None:
    model = diagnosis.fit.estimator
    _lines(
        axes,
        pd.DataFrame(model.coef_path_, model.alphas_, diagnosis.design.encoding.names),
        diagnosis,
    )
    if len(positive := model.alphas_[model.alphas_ > 0]):
        axes.set_xscale("symlog", linthresh=10 ** np.ceil(np.log10(positive.min())), linscale=0.5)
    axes.axvline(model.alpha_, **GUIDE)
    finish(axes, title, "penalty alpha", "coefficient times its column's spread")


def _lines(axes: Axes, path: pd.DataFrame, diagnosis: RowDiagnostics) -> None:
    """The coefficients that move most, in comparable units."""
    rows, weight = diagnosis.design.sample
    monomials = diagnosis.fit.curve.polynomial.monomials
    columns = rows.X.T
    if not monomials.is_linear:
        with np.errstate(all="ignore"):
            raw = type(monomials)(monomials.powers, 0 * monomials.center, monomials.unit**0)
            columns = np.nan_to_num(raw.evaluate(columns.T))
    spreads = [spread(column - np.median(column), weight) for column in columns]
    is_dummy = np.isin(columns, (0, 1)).all(axis=1)
    effects = path * np.where(is_dummy, 1, np.array(spreads) / NORMAL_MAD)
    order = np.argsort((effects.min() - effects.max()).to_numpy(), kind="stable")
    others = effects.iloc[:, order[MOST_LINES : 10 * MOST_LINES]]
    if others.size:
        axes.plot(path.index, others, color="0.85", linewidth=0.8)
    keys = []
    for name, line in effects.iloc[:, np.sort(order[:MOST_LINES])].items():
        marker = "o" if len(line) < 20 else None
        keys += axes.plot(line, marker=marker, markersize=3, linewidth=1.3, label=plain(name, 24))
    size = np.abs(effects.to_numpy())
    if 0 < (usual := np.median(size.max(axis=1))) < size.max() / 20:  # Least squares may be wild.
        axes.set_yscale(
            "symlog",
            linthresh=10 ** np.ceil(np.log10(usual)),
            linscale=max(1, np.log10(size.max() / usual)),
        )
    legend(axes, keys, 3)
