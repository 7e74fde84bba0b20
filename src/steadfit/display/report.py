"""One self-contained HTML page, for a reader who did not run the analysis."""

import base64
from collections.abc import Iterator, Sequence

from steadfit.core.errors import listed
from steadfit.core.version import __version__
from steadfit.display.layout import Grid, Part, as_html, as_inline
from steadfit.display.plots.axes import Panel
from steadfit.display.plots.figures import panels, picture
from steadfit.display.plots.points import Points
from steadfit.display.printout import Printout, is_misfit, moved_names, usual_fit
from steadfit.methods import METHODS
from steadfit.model.inspection import KINDS
from steadfit.results.rows import RowDiagnostics
from steadfit.results.summary import Summary

_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1c2530; background: #fff; max-width: 64rem;
       margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }
h1 { font-size: 1.6rem; margin-bottom: .3rem }
h2 { font-size: 1.2rem; margin-top: 2.2rem; border-bottom: 1px solid #d8dde3 }
p { margin: .5rem 0; max-width: 52rem }
code { background: #f1f3f6; padding: .1rem .35rem; border-radius: 3px }
table { border-collapse: collapse; margin: .8rem 0; font-size: .9rem;
        font-variant-numeric: tabular-nums; overflow-wrap: normal }
th, td { padding: .25rem .7rem; border-bottom: 1px solid #e4e8ec }
th { border-bottom: 2px solid #9aa5b1; white-space: nowrap }
.guide, figcaption, footer { color: #4d5966; font-size: .88rem }
.warnings { background: #fff7e6; border-left: 4px solid #e69f00; padding: .3rem 1rem;
            margin: 1rem 0 }
.plots { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(26rem, 100%), 1fr));
         gap: 1.5rem }
summary { cursor: pointer; color: #4d5966 }
figure { margin: 0; break-inside: avoid }
img { width: 100% }
footer { margin-top: 3rem }
"""
# Nothing may run or be fetched, whatever a cell holds.
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"

_KEY = (
    "A hollow point on the frame lies beyond it. Thousands of rows are drawn as shading, which is "
    "darker where there are more."
)
_SAMPLED = " The table is in parts, so a random sample of its rows is drawn, with the worst ones."
_MEANINGS = (
    "follows the fit, with ordinary features",
    "misses the fit, though its features are ordinary",
    "follows the fit, though its features are unusual",
    "misses the fit and has unusual features: the most harmful kind",
)


def page(
    summary: Summary,
    data: RowDiagnostics | None,
    ranges: tuple[Sequence[Part], Sequence[Panel]] | None = None,
) -> str:
    """``ranges`` are the words and the plots on stability."""
    printout = Printout(summary, with_warnings=False)
    body = [
        f"<h1>{as_inline(printout.title)}</h1>",
        f"<p><code>{as_inline(summary.formula)}</code></p>",
        "<h2>In brief</h2>",
        as_html(list(_brief(summary))),
    ]
    if summary.warnings:
        body.append(
            f'<div class="warnings"><p><b>Warnings</b></p>{as_html(summary.warnings)}</div>'
        )
    guides = _guides(summary)
    for heading, parts in printout.sections.items():
        body += [f"<h2>{heading}</h2>", as_html(parts)]
        if guides.get(heading):
            body.append(f'<p class="guide">{as_inline(guides[heading])}</p>')
    if ranges is not None:
        body += ["<h2>Stability</h2>", as_html(ranges[0]), _gallery(ranges[1])]
    if data is None:
        body.append(
            as_html(["This report was made from a saved model, which holds no data to plot."])
        )
    else:
        points = Points.of(data)
        is_sampled = len(points.rows) < summary.n_rows
        counts = data.kind_counts() if is_sampled else points.rows["kind"].value_counts()
        columns = [
            ("kind", KINDS),
            ("rows", [f"{counts[kind]:,}" for kind in KINDS]),
            ("a row that", _MEANINGS),
        ]
        body += ["<h2>All rows</h2>", as_html([Grid(columns, frozenset({0, 2}))])]
        key = _KEY + _SAMPLED * is_sampled
        body += [
            "<h2>Plots</h2>",
            _gallery(panels(data, points=points)),
            f'<p class="guide">{key}</p>',
        ]
    body.append(f"<footer>Made with steadfit {__version__}.</footer>")
    content = "\n".join(body)
    return (
        '<!DOCTYPE html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>{as_inline(printout.title)}</title>\n<style>{_STYLE}</style>\n</head>\n"
        f"<body>\n{content}\n</body>\n</html>\n"
    )


def _brief(summary: Summary) -> Iterator[str]:
    if summary.method in METHODS:  # A saved model may name any.
        yield METHODS[summary.method].account
    if summary.n_flagged:
        share = summary.n_flagged / summary.n_rows
        chance = " Even in clean data, about 1% of rows are flagged by chance." * bool(
            summary.scale
        )
        verb = "does" if summary.n_flagged == 1 else "do"
        yield (
            f"{summary.n_flagged:,} of the {summary.n_rows:,} rows ({share:.1%}) {verb} not "
            f"follow the fit. The worst are listed below, with the column to check first.{chance}"
        )
    else:
        yield "All rows follow the fit."
    if moved := moved_names(summary):
        usual = usual_fit(summary)
        lead = usual.capitalize() if is_misfit(summary) else f"The outliers matter: {usual}"
        yield f"{lead} gives a different answer for {listed(moved)}."
    elif "moved" in summary.coefficients:
        yield f"{usual_fit(summary).capitalize()} gives much the same coefficients."
    if summary.r_squared is not None:
        effects = ", counting the absorbed effects" * ("effects" in summary.details)
        yield (
            f"Among the rows that follow it, the fit explains {summary.r_squared:.1%} of the "
            f"variation in {summary.target}{effects}."
        )


def _readings(summary: Summary) -> Iterator[str]:
    """What a coefficient means in this kind of model."""
    together = "those of a spline or an interaction act only together"
    if summary.scale is not None:
        yield (
            f"An estimate is the change in {summary.target} for one more unit of its column, with "
            f"the others fixed; {together}."
        )
    elif summary.ratio is not None:
        what = "odds" if summary.ratio == "odds_ratio" else f"mean of {summary.target}"
        yield (
            f"One more unit of a column, with the others fixed, multiplies the {what} by its "
            f"{summary.ratio.replace('_', ' ')}, so 1 is no effect. The estimate and its interval "
            f"are for the logarithm of that; {together}. Maximum likelihood is the usual estimate."
        )
    if effects := summary.details.get("effects"):
        yield (
            f"Each level of {listed(list(effects))} has an effect of its own, so the estimates "
            "rest only on differences among rows that share a level."
        )
    if summary.details.get("alpha"):
        yield (
            "A penalty has pulled the estimates towards 0. One that is 0 was not needed to "
            "predict, which does not show that its column has no effect."
        )


def _guides(summary: Summary) -> dict[str, str]:
    is_linear, coefficients = summary.scale is not None, " ".join(_readings(summary))
    if dummies := [name for name in summary.coefficients.index if "[T." in name]:
        coefficients += (
            f" A name such as {dummies[0]} compares a category with the baseline, the one that is "
            "not listed."
        )
    if "std_error" in summary.coefficients:
        coefficients += (
            " The 95% interval holds the values that the data supports. A small p-value is "
            "evidence that the true value is not 0."
        )
    return {
        "Coefficients": coefficients,
        "Fit": "The noise scale is the typical miss of a row that follows the fit." * is_linear,
        "Flagged rows": (
            "A flagged row is worth checking at its source; it may also be a true exception. "
            "The column under “check” is a guess at the cell that is wrong."
            + " A quantile residual is the normal score that is as rare as the row's response."
            * ("dispersion" in summary.details)
        )
        * bool(summary.n_flagged),
    }


def _gallery(chosen: Sequence[Panel]) -> str:
    figures = "\n".join(
        f'<figure><img alt="{as_inline(panel.title)}" '
        f'src="data:image/svg+xml;base64,{base64.b64encode(picture([panel], "svg")).decode()}">'
        f"<figcaption>{as_inline(panel.caption)}</figcaption></figure>"
        for panel in chosen
    )
    return f'<div class="plots">\n{figures}\n</div>'
