"""From a table and a formula to the matrix that is fitted, with an account of what was left out."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from steadfit.core.arrays import Floats, Mask
from steadfit.core.errors import InputError, listed
from steadfit.core.polynomial import MAX_TERMS
from steadfit.design import cleaning
from steadfit.design.cleaning import Census, Roles
from steadfit.files import columns
from steadfit.files.source import Source
from steadfit.formula.encoding import Encoding, check_least_added, encode, least_added
from steadfit.formula.expressions import Categories, Column, columns_in, outputs
from steadfit.formula.identifiers import numeric_identifiers
from steadfit.formula.observed import Observed
from steadfit.formula.parsing import Factor, Formula
from steadfit.formula.transforms import Grouping, Learner, Learnt, is_finite


@dataclass(frozen=True)
class Totals:
    """Of the whole table, of which a design may hold only a part."""

    n_rows: int
    n_dropped: int
    weight: float
    weights_are_counts: bool


@dataclass(frozen=True)
class Design:
    """The complete rows. ``table`` holds their clean cells, and ``index`` the user's labels.

    If the response is a category, ``y`` is its place in ``classes``. ``names`` is a column that
    names the rows, if there is one. ``notes`` say what was left out and why.
    """

    formula: str
    target: str
    target_column: str
    encoding: Encoding
    table: pd.DataFrame
    X: Floats
    y: Floats
    classes: tuple[str, ...] | None
    weight: Floats
    weights_column: str | None
    index: pd.Index
    names: pd.Series | None
    dropped: pd.Index
    notes: list[str]
    totals: Totals


def build_design(source: Source, formula: Formula, roles: Roles) -> Design:
    readings, notes = cleaning.readings(formula, roles), list[str]()
    raw = source.read(as_text=cleaning.text_columns(readings, roles.label))
    cleaning.check_has_rows(len(raw), source)
    table = cleaning.clean_columns(raw, source, readings)
    census = {name: Census.of(table[name]) for name in readings}
    usable = cleaning.usable_columns(census, source, formula, roles, notes)
    table = table if len(usable) == len(census) else table[usable]
    formula = without_absent_columns(formula, usable, notes)

    table = _complete_rows(table, source, notes)
    learnt = learn(formula, observed := _observed(table, raw, roles))
    if (finite := _finite_rows(learnt, table, source, notes)) is not None:
        learnt = learn(formula, observed := _observed(table := table[finite], raw, roles))
    refuse_identifiers(learnt, len(table), source, roles)
    weight = np.ones(len(table)) if roles.weights is None else table[roles.weights].to_numpy()
    check_weights(weight, table.index, roles.weights, source)
    check_any_weight(weight.sum(), roles.weights)
    are_counts = bool((weight == weight.round()).all())
    totals = Totals(len(table), len(raw) - len(table), float(weight.sum()), are_counts)
    response = learnt.pop(formula.target)
    empty = without_rows(formula, response, learnt, observed, source, roles, totals)

    notes += lone_levels(empty.encoding, partial(_lone, table, source)) + source.notes
    notes += numeric_identifiers(formula, observed, len(raw))
    unused = name_columns(raw.drop(columns=table.columns))
    names = next((raw[name] for name in filter(None, [roles.label, *unused])), None)
    is_kept = np.zeros(len(raw), dtype=bool)
    is_kept[table.index] = True
    design = replace(
        empty,
        table=table.reset_index(drop=True),
        X=empty.encoding.matrix(table),
        y=response_values(response, table),
        weight=weight,
        index=source.labels[is_kept],
        names=None if names is None else names[is_kept].reset_index(drop=True),
        dropped=source.labels[~is_kept],
        notes=notes,
    )
    check_finite(design, table.index, source)
    return design


def without_rows(
    formula: Formula,
    response: Learnt | Grouping,
    learnt: Mapping[Factor, Learnt | Grouping],
    observed: Observed,
    source: Source,
    roles: Roles,
    totals: Totals,
) -> Design:
    """The part of a design that all rows share."""
    if isinstance(response, Learnt) and len(response.full.names) != 1:
        raise InputError(f"The response {formula.target.name} must be one column.")
    encoding = replace(encode(formula, learnt, observed), missing=source.notation.missing)
    return Design(
        formula.text or _written(formula),
        formula.target.name,
        next(iter(formula.target.columns.values()), formula.target.name),
        encoding,
        pd.DataFrame(),
        np.empty((0, len(encoding.features))),
        np.empty(0),
        response.levels if isinstance(response, Grouping) else None,
        np.empty(0),
        roles.weights,
        pd.Index([]),
        None,
        pd.Index([]),
        [],
        totals,
    )


def without_absent_columns(formula: Formula, usable: Collection[str], notes: list[str]) -> Formula:
    terms = tuple(
        term
        for term in formula.terms
        if all(name in usable for factor in term for name in factor.columns.values())
    )
    if not terms and (formula.terms or formula.text is None):
        problem = f"There is no column to predict {formula.target.name!r} from."
        raise InputError(" ".join([problem, *notes]))
    return replace(formula, terms=terms)


def _observed(table: pd.DataFrame, raw: pd.DataFrame, roles: Roles) -> Observed:
    has_zero = roles.weights is not None and not table[roles.weights].all()
    return Observed(table, raw=raw, weights=roles.weights if has_zero else None)


def _complete_rows(table: pd.DataFrame, source: Source, notes: list[str]) -> pd.DataFrame:
    gaps = {str(name): column.isna().to_numpy() for name, column in table.items() if column.hasnans}
    if not gaps:
        return table
    is_incomplete = np.any(list(gaps.values()), axis=0)
    rows = source.rows(table.index[is_incomplete])
    notes.append(incomplete(list(gaps), int(is_incomplete.sum()), len(table), rows))
    return table[~is_incomplete]


def incomplete(names: Sequence[str], count: int, n_rows: int, rows: str) -> str:
    """The note on ``rows`` that lack a value of the ``names``, unless that is all of them."""
    where = listed([repr(name) for name in names])
    if count == n_rows:
        raise InputError(f"No row is complete: each lacks a value in one of {where}.")
    return f"Dropped {count:,} of {n_rows:,} rows with missing values in {where}: {rows}."


def not_finite(failing: Sequence[str], count: int, n_rows: int, rows: str, n_left: int) -> str:
    """The note on ``rows`` where the ``failing`` transforms have no value, if any are left."""
    if not n_left:
        raise InputError(f"No row has a finite value of {' and '.join(failing)}.")
    return (
        f"Dropped {count:,} of {n_rows:,} rows with no finite value of {listed(failing)}: {rows}."
    )


def learn(formula: Formula, observed: Observed) -> dict[Factor, Learnt | Grouping]:
    learnt: dict[Factor, Learnt | Grouping] = {}
    added = 0
    for key in formula.factors:
        learnt[key] = Learner(key, observed, formula.context).learn()
        check_least_added(added := added + least_added([learnt[key]]))
    check_least_added(sum(least_added(learnt[key] for key in term) for term in formula.terms))
    return learnt


def _finite_rows(
    learnt: Mapping[Factor, Learnt | Grouping],
    table: pd.DataFrame,
    source: Source,
    notes: list[str],
) -> Mask | None:
    """None if no transform, such as the logarithm of 0, fails on any row."""
    masks = {key.name: is_finite(one, table) for key, one in learnt.items() if not key.is_column}
    if not (failing := [name for name, mask in masks.items() if not np.all(mask)]):
        return None
    finite = np.all([masks[name] for name in failing], axis=0)
    rows, n_left = source.rows(table.index[~finite]), int(finite.sum())
    notes.append(not_finite(failing, len(table) - n_left, len(source.labels), rows, n_left))
    return finite


def refuse_identifiers(
    learnt: Mapping[Factor, Learnt | Grouping], n_rows: int, source: Source, roles: Roles
) -> None:
    """``C(column)`` asks for dummies, but hardly for one on nearly every row."""
    for factor, one in learnt.items():
        if factor.is_column or not isinstance(one, Grouping):
            continue
        reason = columns.looks_like_identifier(len(one.levels), n_rows, most=MAX_TERMS)
        if reason and len(one.levels) > columns.MOST_CODES:
            name = next(iter(columns_in(one.argument)), factor.name)
            if name not in roles.categorical:
                option = source.option("categorical", name)
                raise InputError(
                    f"{factor.name} cannot be a feature: {reason} ({option} would fit it anyway)."
                )


def response_values(learnt: Learnt | Grouping, table: pd.DataFrame) -> Floats:
    if isinstance(learnt, Learnt):
        return np.array(outputs(learnt.full.expression, table)[0])
    codes, found = pd.factorize(pd.Series(learnt.argument.evaluate(table)))
    places = pd.Index(learnt.levels).get_indexer(pd.Index(map(columns.level_name, found)))
    return places[codes].astype(np.float64)


def check_finite(design: Design, positions: pd.Index, source: Source) -> None:
    """``positions`` are those of the design's rows in the ``source``."""
    if np.isfinite(design.X).all() and np.isfinite(design.y).all():
        return
    names = [design.target, *design.encoding.names]
    for name, column in zip(names, [design.y, *design.X.T], strict=True):
        if not np.isfinite(column).all():
            raise InputError(
                f"{name} has no finite value in {source.rows(positions[~np.isfinite(column)])}. "
                "If it depends on other rows, compute it as a column first."
            )


def check_weights(weight: Floats, positions: pd.Index, name: str | None, source: Source) -> None:
    if (weight < 0).any():
        rows = source.rows(positions[weight < 0])
        raise InputError(f"The weights in {name!r} are negative in {rows}.")


def check_any_weight(total: float, name: str | None) -> None:
    if not total:
        raise InputError(f"The weights in {name!r} are all zero.")


def lone_levels(encoding: Encoding, lone_in: Callable[[str], list[tuple[str, str]]]) -> list[str]:
    """A misspelt category is fitted exactly, so nothing else would draw the eye to it.

    ``lone_in`` gives a column's levels that have one row, and that row in words.
    """
    arguments = [factor.argument for factor in encoding.factors if isinstance(factor, Categories)]
    lone = [
        f"{name}={level!r} ({row})"
        for name in dict.fromkeys(one.name for one in arguments if isinstance(one, Column))
        for level, row in lone_in(name)
    ]
    note = f"A category with one row fits it exactly, right or wrong: {listed(lone)}."
    return [note] if lone else []


def _lone(table: pd.DataFrame, source: Source, name: str) -> list[tuple[str, str]]:
    lone = table[name].drop_duplicates(keep=False)
    return [(columns.level_name(level), source.rows([row])) for row, level in lone.items()]


def name_columns(table: pd.DataFrame) -> list[str]:
    """The columns of text that tell most rows apart."""
    return [
        str(name)
        for name, head in table.iloc[: columns.TELLING_VALUES].items()
        if pd.api.types.infer_dtype(head) == "string" and 2 * head.nunique() > len(head)
    ]


def _written(formula: Formula) -> str:
    """The formula that a target and features amount to. It is shown, and never parsed."""
    target, *features = (
        factor.name if factor.name.isidentifier() else f"`{factor.name}`"
        for factor in formula.factors
    )
    return f"{target} ~ {' + '.join(features)}"
