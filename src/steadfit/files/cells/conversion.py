"""Deciding whether a column holds numbers, categories or dates, and converting it."""

from collections.abc import Collection
from itertools import combinations

import numpy as np
import pandas as pd

from steadfit.core.errors import InputError
from steadfit.files import dates
from steadfit.files.cells.refusals import refuse_case_slips, refuse_disguised_numbers
from steadfit.files.cells.values import Values
from steadfit.files.columns import (
    MOST_CODES,
    TELLING_VALUES,
    is_categorical,
    level_name,
    sorted_levels,
)
from steadfit.files.number_marks import parsed_numbers
from steadfit.files.source import Source


def interpret(column: pd.Series, source: Source) -> pd.Series:
    """The column as finite floats, a categorical or dates, with NaN where a value is missing.

    Text is numeric if at least half of its cells, or of its many different values, are numbers.
    Then all must be, and the same goes for dates.
    """
    if dates.is_date(column):
        return column
    if isinstance(column.dtype, pd.CategoricalDtype) or column.dtype.kind == "b":
        return as_categories(column, source)
    if _holds_numbers(column):
        return as_numbers(column, source)
    values = Values.of(column, source, source.notation.missing_marks(source.is_typed))
    cells = values.without_missing_numbers()
    numbers = parsed_numbers(cells.text.iloc[:TELLING_VALUES], source.notation)
    if numbers.hasnans:
        if _are_dates(cells.head(TELLING_VALUES), numbers.isna()):
            return _to_dates(cells)
        refuse_disguised_numbers(cells.head(TELLING_VALUES), numbers.isna())
        refuse_case_slips(values)
    elif not source.is_typed or cells.text.empty:
        return _to_numbers(cells)
    elif len(cells.text) > MOST_CODES:
        raise InputError(
            f"Column {column.name!r} holds numbers stored as text, such as "
            f"{cells.example(cells.text)}. Convert it with pandas.to_numeric, or {cells.remedy}."
        )
    return _to_categories(values)


def as_numbers(column: pd.Series, source: Source) -> pd.Series:
    """The column as finite floats, with NaN where a value is missing."""
    if not _holds_numbers(column):
        return _to_numbers(Values.of(column, source, ()).without_missing_numbers())
    if column.dtype != np.float64:
        floats = pd.to_numeric(column).to_numpy(np.float64, na_value=np.nan)
        column = pd.Series(floats, name=column.name)
    marks = parsed_numbers(pd.Series(source.notation.missing, dtype=object), source.notation)
    return _finite(column.mask(column.isin(marks)) if len(marks) else column, source)


def as_dates(column: pd.Series, source: Source) -> pd.Series:
    """The column as dates, with NaT where one is missing."""
    if dates.is_date(column):
        return column
    return _to_dates(Values.of(column, source, ()).without_missing_numbers())


def as_categories(
    column: pd.Series, source: Source, *, verbatim: bool = False, known: Collection[str] = ()
) -> pd.Series:
    """The column as a categorical. If ``verbatim``, or among the ``known``, NA is a category."""
    marks = source.notation.missing_marks(verbatim or source.is_typed)
    spared = {level.upper() for level in known}
    values = Values.of(column, source, [mark for mark in marks if mark.upper() not in spared])
    if not (verbatim or known or isinstance(column.dtype, pd.CategoricalDtype)):
        refuse_case_slips(values)
    return _to_categories(values)


def _to_numbers(cells: Values) -> pd.Series:
    numbers = parsed_numbers(cells.text, cells.source.notation)
    if numbers.hasnans and not cells.forgives(cells.text[numbers.isna()]):
        refuse_disguised_numbers(cells, numbers.isna(), is_numeric=True)
    values = numbers.reindex(cells.codes).to_numpy()
    return _finite(pd.Series(values, name=cells.column.name), cells.source)


def _are_dates(cells: Values, is_stray: pd.Series) -> bool:
    """Whether most cells look like dates. Codes such as 1.2.3 are no dates in any order.

    Months that recur, as in a panel, are categories.
    """
    stray, n_cells = cells.text[is_stray], cells.count(cells.text)
    is_varied = 2 * len(cells.text) > max(n_cells, 4)
    is_date = stray.str.fullmatch(dates.DATE + f"|{dates.MONTHLY}" * is_varied, case=False)
    if 2 * cells.count(stray[is_date]) <= n_cells:
        return False
    return any(one.count() for one in dates.readings(stray[is_date].head(50), None).values())


def _to_dates(cells: Values) -> pd.Series:
    """In the first order that serves. The source is told of all, for its reader to settle."""
    name, source = str(cells.column.name), cells.source
    order = source.notation.date_order or source.date_orders.get(name)
    ways = dates.readings(cells.text, order)
    values = next(iter(ways.values()))
    flag = "--date-order {}" if source.is_file else "date_order={!r}"
    if values.hasnans and not cells.forgives(stray := cells.text[values.isna()]):
        raise InputError(
            f"Column {name!r} holds dates{f' in the order {order}' * bool(order)}, but has "
            f"{cells.example(stray)}. Correct it, use "
            f"{source.option('missing', stray.iloc[0][:40])} if it marks a missing value, or "
            f"{cells.remedy}."
        )
    doubts = {}
    for first, second in combinations(ways, 2):
        if len(unlike := cells.text[(ways[first] != ways[second]) & values.notna()]):
            read = [
                f"{ways[one][unlike.index[0]]:%d %B %Y} with {flag.format(one)}"
                for one in (first, second)
            ]
            doubts[first, second] = (
                f"Column {name!r} has the date {cells.example(unlike)}, which is {read[0]} and "
                f"{read[1]}. Say which{', or use pandas.to_datetime' * (not source.is_file)}."
            )
    source.date_ways[name] = dates.Ways(tuple(ways), doubts)
    if dates.has_several_zones(cells.text):
        source.notes.append(f"Column {name!r} has several time zones, and was read in UTC.")
    late = cells.text[(values.dt.year >= dates.DOUBTFUL_YEAR) & (not doubts)]
    if len(short := late[~late.str.contains(r"\d{4}")]):
        source.notes.append(
            f"Column {name!r} has years of two digits, and {cells.example(short)} was read as "
            f"{values[short.index[0]].year}. If that is the wrong century, write all four."
        )
    return pd.Series(values.reindex(cells.codes).to_numpy(), name=name)


def _to_categories(cells: Values) -> pd.Series:
    names = cells.levels
    levels = pd.Index(sorted_levels(dict.fromkeys(names.tolist())), dtype=object)
    if is_categorical(cells.column):  # Its own order says which category is the baseline.
        order = pd.Index(list(dict.fromkeys(map(level_name, cells.column.cat.categories))))
        levels = order[order.isin(levels)]
    places = np.full(cells.codes.max(initial=0) + 2, -1)  # The last is for the code -1.
    places[names.index] = levels.get_indexer(pd.Index(names, dtype=object))
    codes = places[cells.codes]
    return pd.Series(pd.Categorical.from_codes(codes, levels), name=cells.column.name)


def _holds_numbers(column: pd.Series) -> bool:
    kinds = ("integer", "floating", "mixed-integer-float", "decimal")
    return column.dtype.kind in "iuf" or pd.api.types.infer_dtype(column) in kinds


def _finite(numbers: pd.Series, source: Source) -> pd.Series:
    infinite = np.flatnonzero(np.isinf(numbers.to_numpy()))
    if len(infinite) and source.is_lenient:
        return numbers.mask(np.isinf(numbers))
    if len(infinite):
        raise InputError(
            f"Column {numbers.name!r} has an infinite value in {source.rows(infinite[:1])}. "
            "Correct it, or empty the cell to drop the row."
        )
    return numbers
