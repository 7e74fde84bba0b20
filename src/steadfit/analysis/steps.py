"""`fit`: from a formula and a table to a design, a method's fit of it, and the result."""

import sys
import warnings
from collections import ChainMap
from collections.abc import Mapping, Sequence
from typing import Any

from steadfit import methods
from steadfit.analysis.result import Analysis
from steadfit.core import notices
from steadfit.core.errors import InputError, SteadfitWarning
from steadfit.core.polynomial import MAX_TERMS
from steadfit.design.building import build_design
from steadfit.design.cleaning import Roles
from steadfit.design.matrix import Design
from steadfit.files.parts.tables import Table, of_frame
from steadfit.files.source import Notation
from steadfit.formula.parsing import parse
from steadfit.formula.terms import Formula
from steadfit.methods import DEFAULT_METHOD, SPARSE_METHOD, Method
from steadfit.methods.options import progress_of
from steadfit.results.models import FittedModel
from steadfit.results.rows import RowDiagnostics


def fit(
    formula: str,
    table: Any = None,
    *,
    method: str = DEFAULT_METHOD,
    family: str | None = None,
    weights: str | None = None,
    weight_type: str | None = None,
    cluster: str | Sequence[str] | None = None,
    hac: int | str | None = None,
    label: str | None = None,
    keep: Sequence[str] = (),
    categorical: Sequence[str] = (),
    missing: Sequence[str] = (),
    date_order: str | None = None,
    data: Any = None,
    **options: Any,
) -> Analysis:
    """Fit a formula to a table in which some rows may be wrong.

    Parameters
    ----------
    formula : str
        Such as ``"log(price) ~ bs(area, df=4) + district * age"``, ``"claims ~ age +
        offset(log(years))"`` or ``"wage ~ union | person + year"``. Put a name with spaces between
        backticks. It may run Python code, so do not take it from someone you do not trust.
    table : pandas, polars, Arrow or Dask data frame, or a dict of columns
        Text columns are categories. Rows that lack a value are dropped, with a warning. ``data``
        is another name for it.
    method : str, default="robust"
        The default is `RobustRegressor`, and alone has standard errors and takes Dask's frames.
        "sos" is `SoSRegressor`, "lasso" is `RobustLassoCV`, and "shrinkage" is
        `ShrinkageRegressorCV` or, for two classes, `ShrinkageClassifierCV`.
    family : {"binomial", "poisson", "negative_binomial", "gamma"}, optional
        For yes/no outcomes, counts and costs. The default method then fits `RobustGLM`.
    weights : str, optional
        A column of row weights.
    weight_type : {"frequency", "precision", "survey"}, optional
        Whether they count repeats, are inverse variances, or are inverse chances of being sampled.
    cluster : str or two of them, optional
        The standard errors allow for any dependence among rows that agree in this column.
    hac : int or "auto", optional
        The standard errors allow for dependence over this many lags, in the table's order.
    label : str, optional
        A column that names the rows. By default, an unused text column, unless the index does so.
    keep : list of str
        Columns to copy into ``rows``; "." for all.
    categorical : list of str
        Columns to take for categories just as they are written.
    missing : list of str
        More marks for a missing value, such as "?" or "-999".
    date_order : {"dmy", "mdy", "ymd"}, optional
        For dates in text that could be read in two ways.
    **options
        For the method's estimator, such as ``contamination``, ``caution``, ``cells`` or ``degree``.

    Returns
    -------
    Analysis
        Start with its ``summary()``.

    Examples
    --------
    >>> import numpy as np
    >>> import steadfit
    >>> x = np.arange(20.0)
    >>> y = 2 * x + np.sin(x) / 10
    >>> x[3] = 300
    >>> result = steadfit.fit("y ~ x", {"x": x, "y": y})
    >>> result.rows.loc[3, ["kind", "suspect"]].tolist()
    ['bad leverage', 'x']
    """
    chosen = methods.named(method)
    opened, roles, options = arguments(
        table,
        data=data,
        family=family,
        weights=weights,
        weight_type=weight_type,
        cluster=cluster,
        hac=hac,
        label=label,
        keep=keep,
        categorical=categorical,
        missing=missing,
        date_order=date_order,
        **options,
    )
    parsed = parse(formula, opened.header, roles.reserved, callers_names())
    analysis = analyze(prepare(opened, parsed, roles, chosen, options), chosen, options)
    for text in analysis.warnings:
        warnings.warn(text, SteadfitWarning, stacklevel=2)
    return analysis


def arguments(
    table: Any,
    *,
    data: Any = None,
    weights: str | None = None,
    label: str | None = None,
    keep: Sequence[str] = (),
    categorical: Sequence[str] = (),
    missing: Sequence[str] = (),
    date_order: str | None = None,
    **options: Any,
) -> tuple[Table, Roles, dict[str, Any]]:
    """Those of `fit`, as a table, the roles of its columns, and the method's options."""
    if (table is None) == (data is None):
        raise InputError("Give one table, after the formula or as data=.")
    unstated = [
        name for name in ("family", "weight_type", "cluster", "hac") if options.get(name) is None
    ]
    options = {name: value for name, value in options.items() if name not in unstated}
    if isinstance(family := options.get("family"), str):
        options["family"] = family.replace("-", "_")
    cluster = as_list(options.get("cluster", ()))
    for name, column in [
        ("weights", weights),
        ("label", label),
        *(("cluster", one) for one in cluster[:3]),
    ]:
        if not isinstance(column, str | None):
            raise InputError(f"{name} must be a column's name, got {type(column).__name__}.")
    notation = Notation(missing=tuple(map(str, as_list(missing))), date_order=date_order)
    opened = of_frame(data if table is None else table, notation, progress_of(options))
    roles = Roles(weights, label, as_list(categorical), cluster, as_list(keep))
    return opened, roles.spelt_as_in(opened.header), options


def prepare(
    table: Table, formula: Formula, roles: Roles, method: Method, options: Mapping[str, Any]
) -> Design:
    """What the ``method`` cannot do is refused before a row is read."""
    header = table.header
    if not (table.is_held or method.reads_parts):
        raise InputError(
            f"The method {method.name!r} needs the whole table in memory, and only "
            f"{DEFAULT_METHOD!r} reads it in parts. Give it one file, or a Dask data frame's "
            "compute()."
        )
    if formula.absorbed and not (table.is_held and method.absorbs):
        cause = "need the whole table in memory" if method.absorbs else "need the default method"
        raise InputError(
            f"Absorbed effects {cause}. Or write C({formula.absorbed[0][0].spelt}) among the terms."
        )
    if formula.absorbed:
        from steadfit.effects.preparation import check_size

        check_size(0, 0, len(formula.absorbed))
    if len(formula.terms) > MAX_TERMS and not method.is_sparse:
        option = f"--method {SPARSE_METHOD}" if header.is_file else f"method={SPARSE_METHOD!r}"
        raise InputError(
            f"There are {len(formula.terms):,} features, and the limit is {MAX_TERMS:,}. Use fewer "
            f"features, or {option}, which selects among any number."
        )
    return build_design(table, formula, roles, options.get("random_state", 0))


def analyze(
    design: Design,
    method: Method,
    options: Mapping[str, Any],
    assumed: Mapping[str, Any] | None = None,
) -> Analysis:
    """Warnings are not raised, but kept in the result. What is ``assumed`` gives a certificate."""
    with notices.holding() as held:
        fitted = method.fit(design, options)
    if assumed is not None:
        from steadfit.methods.certifying import with_certificate

        fitted = with_certificate(fitted, **assumed)
    notes = design.notes + list(dict.fromkeys(map(str, held)))
    return Analysis(FittedModel(method.name, RowDiagnostics(fitted), notes))


def callers_names() -> Mapping[str, Any]:
    """The variables of whoever called the function that calls this."""
    frame = sys._getframe(2)
    return ChainMap(frame.f_locals, frame.f_globals)


def as_list(values: Any) -> list[Any]:
    if values is None:
        return []
    return [values] if isinstance(values, str | int | float) else list(values)
