"""`fit_each`: one model for each group of rows, and for each of several responses."""

import re
import warnings
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from steadfit import methods
from steadfit.analysis.result import Analysis
from steadfit.analysis.steps import analyze, arguments, as_list, callers_names, prepare
from steadfit.core.arrays import Indices
from steadfit.core.errors import InputError, SolverError, SteadfitWarning, counted, listed
from steadfit.design import cleaning
from steadfit.design.cleaning import Roles
from steadfit.design.matrix import Design
from steadfit.design.subsets import Subsets
from steadfit.display.layout import Grid, numbers, p_values
from steadfit.files.cells.conversion import as_categories
from steadfit.files.parts.tables import Table, of_source
from steadfit.files.source import SomeRows, Source
from steadfit.formula.expressions import Categories, Column
from steadfit.formula.parsing import parse_each
from steadfit.formula.terms import Formula
from steadfit.methods import DEFAULT_METHOD, Method
from steadfit.methods.options import progress_of, without
from steadfit.results.summary import coefficient_columns

MOST_FITS = 100_000


@dataclass(frozen=True, eq=False, repr=False)
class Fits(Mapping[Hashable, Analysis]):
    """The result of `fit_each`: a mapping from each key to its `Analysis`.

    A key is the group's value in ``by``. With several such columns or several responses, it is a
    tuple of those values and then the response's name; with no groups, that name alone.

    Attributes
    ----------
    failures : dict
        For each key that could not be fitted, the reason.
    warnings : list of str
        Of the whole table. Each result has its own.
    """

    _results: Mapping[Hashable, Analysis]
    _key_names: Sequence[str]
    failures: Mapping[Hashable, str]
    warnings: list[str]

    def __getitem__(self, key: Hashable) -> Analysis:
        if key in self.failures:
            raise KeyError(f"{key!r} could not be fitted: {self.failures[key]}")
        return self._results[key]

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self._results)

    def __len__(self) -> int:
        return len(self._results)

    @property
    def coefficients(self) -> pd.DataFrame:
        """One row for each fit and ``term``: the key's columns, those of `Analysis.coefficients`,
        and the fit's ``n_rows`` and ``n_flagged``."""
        return self._long.copy()

    @cached_property
    def _long(self) -> pd.DataFrame:
        fits = [result._data("coefficients").fit for result in self.values()]
        names, tables = zip(*map(coefficient_columns, fits), strict=True)
        counts = list(map(len, names))
        long: dict[str, Any] = {"term": [name for own in names for name in own]}
        for column in dict.fromkeys(column for table in tables for column in table):
            absent = False if column == "moved" else np.nan
            parts = (
                one.get(column, np.full(n, absent)) for one, n in zip(tables, counts, strict=True)
            )
            long[column] = np.concatenate(list(parts))
        long["n_rows"] = np.repeat([fit.design.totals.n_rows for fit in fits], counts)
        long["n_flagged"] = np.repeat([fit.flagged.count for fit in fits], counts)
        return self._beside_keys(pd.DataFrame(long), counts)

    def _beside_keys(self, frame: pd.DataFrame, counts: Sequence[int]) -> pd.DataFrame:
        """Put the keys' columns before a ``frame`` that has ``counts`` rows for each fit."""
        keys = [key if self._key_names[1:] else (key,) for key in self]
        names = [f"by_{name}" if name in (*frame, "row") else name for name in self._key_names]
        left = pd.DataFrame(keys, columns=names).take(np.arange(len(keys)).repeat(counts))
        return pd.concat([left.set_axis(frame.index), frame], axis=1)

    def __str__(self) -> str:
        long, n_keys = self._long, len(self._key_names)
        cells = [(str(name), list(map(str, long[name]))) for name in long.columns[: n_keys + 1]]
        cells.append(("estimate", numbers(long["estimate"], ".6g")))
        if "std_error" in long:
            cells.append(("std error", numbers(long["std_error"], ".3g")))
            cells.append(("p-value", p_values(long["p_value"])))
        cells += [(name, numbers(long[f"n_{name}"], ".0f")) for name in ("rows", "flagged")]
        return Grid(cells, frozenset(range(n_keys + 1))).as_text()

    def __repr__(self) -> str:
        return f"<steadfit.Fits: {len(self):,} fitted, {len(self.failures):,} failed>"


def fit_each(
    formula: str,
    table: Any = None,
    *,
    by: str | Sequence[str] | None = None,
    method: str = DEFAULT_METHOD,
    **options: Any,
) -> Fits:
    """Fit each group of rows, and each response of a formula such as ``"y1 + y2 ~ x"``.

    A group that cannot be fitted draws a warning, and does not stop the others.

    Parameters
    ----------
    formula : str
    table : data frame
        As for `fit`, but in memory.
    by : str or list of str, optional
        The columns whose values make the groups.
    method, **options
        As for `fit`.

    Returns
    -------
    Fits
        A mapping to results, with one long frame of ``coefficients``.
    """
    chosen, (opened, roles, options) = methods.named(method), arguments(table, **options)
    names = [opened.header.require(name) for name in as_list(by)]
    formulas = parse_each(formula, opened.header, [*roles.reserved, *names], callers_names())
    fits = analyze_each(opened, formulas, roles, names, chosen, options)
    for text in fits.warnings:
        warnings.warn(text, SteadfitWarning, stacklevel=2)
    return fits


def analyze_each(
    table: Table,
    formulas: Sequence[Formula],
    roles: Roles,
    by: Sequence[str],
    method: Method,
    options: Mapping[str, Any],
) -> Fits:
    """If no fit succeeds, the first failure is raised."""
    if not table.is_held:
        raise InputError("Fitting each group or response needs the whole table in memory.")
    source, by = table.header, list(dict.fromkeys(by))
    readings = {
        name: how for one in formulas for name, how in cleaning.readings(one, roles).items()
    }
    unread = [name for name in (*by, *roles.keep) if name not in readings]
    raw = source.read(cleaning.text_columns(readings, [roles.label, *unread]))
    cleaning.check_has_rows(len(raw), source)
    groups, notes = _groups(raw, source, by)
    if len(groups) * len(formulas) > MOST_FITS:
        raise InputError(
            f"That makes {len(groups) * len(formulas):,} fits, and the limit is {MOST_FITS:,}."
        )
    progress, options = progress_of(options), without(options, "verbose")

    def design_of(formula: Formula, rows: Indices | slice) -> Design:
        return prepare(of_source(SomeRows(source, raw, rows)), formula, roles, method, options)

    baselines: dict[str, str] = {}
    shared: list[Subsets | None] = [None] * len(formulas)
    for place, formula in enumerate(formulas if by else ()):
        with suppress(InputError):  # Some group is at fault, and will say so itself.
            whole = design_of(formula, slice(None))
            shared[place], notes = Subsets.of(formula, whole), notes + whole.notes
            baselines |= _baselines(whole)
            source.date_orders = {**source.date_orders, **whole.encoding.date_orders}
    names_response = bool(formulas[1:] or not by)
    results: dict[Hashable, Analysis] = {}
    errors: dict[Hashable, Exception] = {}
    for group in progress.steps(list(groups), "Fitting each"):
        for formula, subsets in zip(formulas, shared, strict=True):
            parts = (*group, *[formula.target.name] * names_response)
            key, rows = parts if parts[1:] else parts[0], groups[group]
            try:
                design = (subsets and subsets.design(rows)) or design_of(formula, rows)
                design = _noting_baselines(design, baselines)
                results[key] = analyze(design, method, options)
            except (InputError, SolverError) as error:
                errors[key] = error
    if not results:
        raise next(iter(errors.values()))
    failures = {key: str(error) for key, error in errors.items()}
    notes = list(dict.fromkeys(source.notes + notes))
    notes += _account(results, failures, set(map(_kind, notes)))
    return Fits(results, [*by, *["response"] * names_response], failures, notes)


def _baselines(design: Design) -> dict[str, str]:
    """The first level of each category that is a column."""
    return {
        factor.argument.name: factor.levels[0]
        for factor in design.encoding.factors
        if isinstance(factor, Categories) and isinstance(factor.argument, Column)
    }


def _noting_baselines(design: Design, usual: Mapping[str, str]) -> Design:
    notes = [
        f"These rows lack {name}={usual[name]!r}, so its dummies may not mean what others' do."
        for name, level in _baselines(design).items()
        if usual.get(name, level) != level
    ]
    return replace(design, notes=design.notes + notes) if notes else design


def _groups(
    raw: pd.DataFrame, source: Source, by: Sequence[str]
) -> tuple[dict[tuple[Any, ...], Indices], list[str]]:
    """A data frame's groups keep their own values, and a file's are their text."""
    if not by:
        return {(): np.arange(len(raw))}, []
    tidy = pd.DataFrame({name: as_categories(raw[name], source) for name in by})
    values = (tidy if source.is_file else raw)[list(by)]
    number = tidy.groupby(list(by), observed=True).ngroup().fillna(-1).to_numpy(np.intp)
    order = number.argsort(kind="stable")
    absent, *members = np.split(order, number[order].searchsorted(np.arange(number.max() + 1)))
    where = listed([repr(name) for name in by])
    if not members:
        raise InputError(f"No row has a value of {where}.")
    keys = values.take([rows[0] for rows in members]).itertuples(index=False, name=None)
    note = f"Dropped {counted(len(absent), 'row')} with no value of {where}: {source.rows(absent)}."
    return dict(zip(keys, members, strict=True)), [note] * bool(len(absent))


def _kind(text: str) -> str:
    """Messages that begin with the same words are of one kind."""
    return re.sub(r"[\d\W]+", "", text)[:20]


def _account(
    results: Mapping[Hashable, Analysis], failures: Mapping[Hashable, str], said: Collection[str]
) -> list[str]:
    """A thousand fits must not raise a thousand warnings, so those of one kind are counted."""
    total = len(results) + len(failures)
    kinds: dict[tuple[str, str], list[tuple[Hashable, str]]] = {}
    for key, text in failures.items():
        kinds.setdefault(("could not be made", _kind(text)), []).append((key, text))
    for key, result in results.items():
        for text in result.warnings:
            if _kind(text) not in said:
                kinds.setdefault(("warned", _kind(text)), []).append((key, text))
    return [
        f"{len(own):,} of {total:,} fits {verb}, for {listed([repr(key) for key, _ in own], 5)}. "
        f"{'The first: ' * (len(own) > 1)}{own[0][1]}"
        for (verb, _), own in kinds.items()
    ]
