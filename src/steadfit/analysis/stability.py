"""`Analysis.stability`: what removing rows can do to least squares on a fitted table."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from steadfit.core import validation
from steadfit.core.errors import InputError, counted, did_you_mean, listed
from steadfit.design.matrix import Design
from steadfit.display.layout import Part, Verbatim, as_html, as_text, for_notebook, shortened
from steadfit.methods.fitted import Fit
from steadfit.removal.ranges import check_size, stability
from steadfit.removal.result import Sign, Stability
from steadfit.results.plain_rows import PlainRows, kept_rows

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from steadfit.display.plots.axes import Panel

Terms = str | Mapping[str, float] | Sequence[str | Mapping[str, float]]
AMONG = ("all", "kept")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class TableStability(Stability):
    """A `Stability` whose positions count the rows of `Analysis.rows`.

    Attributes
    ----------
    formula : str
    among : {"all", "kept"}
    labels : Index
        Each position's label in the user's table.
    row_names : Series or None
        The column that names the rows, if there is one.
    signs : list
        The results of `sign` that are printed with the ranges.
    remarks : list of str
        Which rows and columns the ranges concern.
    """

    formula: str
    among: str
    labels: "pd.Index[Any]"
    row_names: pd.Series | None
    remarks: list[str]
    signs: list[Sign] = field(default_factory=list)

    def plot(self, terms: Iterable[int | str] | None = None) -> "Figure":
        """Each range against the number of rows removed, as one pyplot figure.

        A panel costs eight more ranges, so by default only the first six ``terms`` are drawn.
        """
        from matplotlib import pyplot

        from steadfit.display.plots.figures import draw_all
        from steadfit.display.plots.ranges import range_panels

        chosen = range_panels(self, terms)
        return draw_all(pyplot.figure(), chosen)

    @property
    def parts(self) -> list[Part]:
        """What is printed: the remarks, the ranges, and then each sign."""
        lead, *table, notes = Stability.__str__(self).split("\n\n")
        signs = [str(self._with_names(sign)) for sign in self.signs]
        lead, notes, *signs = (text.replace("\n", " ") for text in (lead, notes, *signs))
        return [*self.remarks, lead, Verbatim("\n\n".join(table)), notes, *signs]

    def _with_names(self, sign: Sign) -> Sign:
        if self.row_names is None or sign.rows is None:
            return sign
        pairs = zip(self.labels[sign.rows], self.row_names.iloc[sign.rows], strict=True)
        named = [label if pd.isna(name) else f"{label} ({name})" for label, name in pairs]
        return replace(sign, labels=named)

    def __str__(self) -> str:
        return as_text(self.parts)

    __repr__ = __str__

    def _repr_html_(self) -> str:
        return for_notebook(as_html(self.parts))


def report_section(ranges: object, formula: str) -> "tuple[list[Part], list[Panel]]":
    from steadfit.display.plots.ranges import range_panels

    if not isinstance(ranges, TableStability) or ranges.formula != formula:
        raise InputError("stability must be True, or what this model's stability() returned.")
    return ranges.parts, range_panels(ranges)


def refuse_other_models(
    *, has_family: bool = False, has_effects: bool = False, is_in_parts: bool = False
) -> None:
    """From what is known before a row is read."""
    if has_family:
        raise InputError(
            "The proofs of stability are for least squares, and not for a family or for classes. "
            "Fit a linear model of the response, or of its logarithm."
        )
    if has_effects:
        raise InputError(
            "The proofs of stability need every column of the model, and absorbed effects have "
            "none. Write each as a term, such as C(firm)."
        )
    if is_in_parts:
        raise InputError(
            "The proofs of stability need the whole table in memory, and this one is in parts. "
            "Give one file, or a Dask data frame's compute()."
        )


def refuse_other_sizes(design: Design, n_terms: int, n_ranges: int = 1) -> None:
    """As `stability` would, but before any work, and in the user's own words for a term."""
    n_columns = n_terms + design.encoding.has_intercept
    check_size(
        design.totals.n_rows, n_columns, n_ranges, "with --term" if design.is_file else "in terms"
    )


def stability_of(
    fit: Fit,
    remove: float,
    *,
    among: str,
    terms: Terms | None,
    signs: bool | None,
    fence: float | None,
    verbose: bool,
) -> TableStability:
    design = fit.design
    refuse_other_models(
        has_family=fit.curve.link != "identity",
        has_effects=bool(design.encoding.absorbed),
        is_in_parts=not design.parts.is_held,
    )
    refuse_other_sizes(design, len(fit.curve.polynomial.coef))
    validation.check_choice("among", among, AMONG)
    has_signs = terms is not None if signs is None else validation.check_flag("signs", signs)
    if fence is not None and among == "kept":
        raise InputError(
            "A fence decides for itself which rows to leave out, so it needs "
            f"{design.option('among', 'all')}."
        )
    rows, cells = PlainRows.of(fit), design.whole.cells
    n_weighted = int(np.count_nonzero(rows.weight))
    if among == "kept":
        rows = rows.among(kept_rows(fit))
    contrasts = _contrasts(terms, rows)
    refuse_other_sizes(design, len(rows.names), len(contrasts))
    ranges = stability(
        rows.X,
        rows.y,
        remove=remove,
        fit_intercept=rows.has_intercept,
        contrast=contrasts,
        fence=fence,
        sample_weight=rows.weight,
        fitted=None if fence is None else fit.curve.linear_predictor(design.whole.X),
        names=rows.names,
        row_labels=cells.labels,
        verbose=verbose,
    )
    return TableStability(
        **vars(ranges),
        formula=design.formula,
        among=among,
        labels=cells.labels,
        row_names=cells.names,
        remarks=_remarks(fit, rows, among, n_weighted),
        signs=[ranges.sign(j) for j in range(len(ranges.names)) if has_signs],
    )


def _contrasts(terms: Terms | None, rows: PlainRows) -> list[Mapping[str, float]]:
    """A term of the formula stands for all of its coefficients."""
    known = rows.coefficients
    if terms is None:
        terms = known
    is_several = pd.api.types.is_list_like(terms) and not isinstance(terms, Mapping)
    contrasts: list[Mapping[str, float]] = []
    for term in terms if is_several else [terms]:
        if isinstance(term, Mapping):
            named = [term]
        elif not isinstance(term, str):
            raise InputError(f"terms must hold names, or weights by name; got {term!r}.")
        else:
            members = [] if term in known else rows.members.get(term, [])
            named = [{name: 1.0} for name in [one for one in members if one in known] or [term]]
        contrasts += [one for one in named if one not in contrasts]
    if not contrasts:
        raise InputError("There is no coefficient to bound. Name one that the rows determine.")
    for name in (name for contrast in contrasts for name in contrast if name not in known):
        if name in rows.redundant or name in rows.undetermined or name in rows.members:
            raise InputError(f"The rows cannot determine {name!r}: it is redundant on them.")
        advice = did_you_mean(str(name), [*known, *rows.members]) or f"There are {listed(known)}."
        raise InputError(f"There is no coefficient or term {name!r}. {advice}")
    return contrasts


def _remarks(fit: Fit, rows: PlainRows, among: str, n_weighted: int) -> list[str]:
    model, n_used = shortened(fit.design.formula, 200), int(np.count_nonzero(rows.weight))
    which = f"all {n_used:,} rows, flagged or not. It says nothing of the robust estimates"
    if among == "kept":
        which = (
            f"the {n_used:,} rows that the robust fit kept, without the other "
            f"{n_weighted - n_used:,}. That choice of rows is held fixed"
        )
    remarks = [f"This concerns least squares for {model} on {which}."]
    if n_zero := ("support" in fit.details) * int((fit.curve.polynomial.coef == 0).sum()):
        remarks.append(f"It includes the {counted(n_zero, 'column')} that the penalty set to 0.")
    if rows.redundant:
        remarks.append(f"Left out of the model as redundant: {listed(rows.redundant)}.")
    if rows.undetermined:
        remarks.append(f"The kept rows cannot determine {listed(rows.undetermined)}.")
    return remarks
