"""The diagnostic plots. Each is a panel that can be drawn alone or with the others."""

import io

from matplotlib import rc_context
from matplotlib.figure import Figure

from steadfit.core import notices
from steadfit.display.plots.axes import Panel
from steadfit.display.plots.calibration import calibration_panel
from steadfit.display.plots.curves import curve_panels
from steadfit.display.plots.estimates import estimate_panels
from steadfit.display.plots.points import Points
from steadfit.display.plots.residuals import residual_panels
from steadfit.results.rows import RowDiagnostics

PANEL_INCHES = (5.2, 4.2)
# A panel alone has this place, which leaves room for any labels and three lines of legend.
# Measuring them instead would double the time to draw it.
PLACE = (0.15, 0.265, 0.82, 0.665)


def panels(
    diagnosis: RowDiagnostics, feature: str | None = None, points: Points | None = None
) -> list[Panel]:
    """Those that apply. ``feature`` is the numeric column along which the fit is drawn."""
    points, fit, inspector = points or Points.of(diagnosis), diagnosis.fit, diagnosis.inspector
    if fit.details.get("n_singletons") and "singleton" in points.rows:
        points = points.without_singletons()
    return [
        *residual_panels(fit, points, inspector.scatter.cutoff),
        *([calibration_panel(fit, points)] if fit.curve.link == "logit" else []),
        *curve_panels(fit, points, list(inspector.measures), feature),
        *estimate_panels(fit, points),
    ]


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
    stream, figure = io.BytesIO(), Figure(PANEL_INCHES)
    with (
        rc_context({"svg.fonttype": "none", "svg.hashsalt": "steadfit"}),
        notices.ignoring("Glyph .* missing|Matplotlib currently does not support"),
    ):
        if chosen[1:]:
            draw_all(figure, chosen)
        else:
            chosen[0].draw(figure.add_axes(PLACE), chosen[0].title)
        undated = {"Date": None} if kind == "svg" else None
        figure.savefig(stream, format=kind, dpi=150, metadata=undated)
    return stream.getvalue()
