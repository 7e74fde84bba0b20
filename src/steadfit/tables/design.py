"""From a table and a formula to the matrix that is fitted, with an account of what was left out."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from steadfit.core.arrays import Floats, Mask
from steadfit.core.errors import InputError, listed
from steadfit.core.polynomial import MAX_TERMS
from steadfit.tables import columns
from steadfit.tables.encoding import Encoding, encode
from steadfit.tables.expressions import Categories, Column, columns_in, outputs
from steadfit.tables.formula import Factor, Formula
from steadfit.tables.reading import is_unnamed
from steadfit.tables.source import Source
from steadfit.tables.transforms import Grouping, Learner, Learnt, is_finite


@dataclass(frozen=True)
class Roles:
    """Columns that are not ordinary features: of weights, of row names, and of verbatim text."""

    weights: str | None = None
    label: str | None = None
    categorical: Collection[str] = ()

    def found_in(self, source: Source) -> "Roles":
        weights, label = (name and source.require(name) for name in (self.weights, self.label))
        return Roles(weights, label, [source.require(name) for name in self.categorical])

    @property
    def reserved(self) -> list[str]:
        return [name for name in (self.weights, self.label) if name]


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

    @property
    def weights_are_counts(self) -> bool:
        return bool((self.weight == self.weight.round()).all())


def build_design(source: Source, formula: Formula, roles: Roles) -> Design:
    declared = _declared_categories(formula)
    raw = source.read(as_text=[*declared, *roles.categorical, *filter(None, [roles.label])])
    if not len(raw):
        raise InputError(
            f"The {'file has a header but' if source.is_file else 'table has'} no data rows."
        )
    table, notes = _clean_columns(raw, source, formula, roles, declared)
    formula = _without_absent_columns(formula, table, notes)

    table = _complete_rows(table, source, notes)
    learnt = _learn(formula, table)
    if (finite := _finite_rows(learnt, table, source, notes)) is not None:
        learnt = _learn(formula, table := table[finite])
    _refuse_identifiers(learnt, table, source, roles)
    y, classes = _response(formula.target, learnt.pop(formula.target), table)
    encoding = replace(encode(formula, learnt, table), missing=source.notation.missing)
    X = encoding.matrix(table)
    _check_finite([formula.target.name, *encoding.names], [y, *X.T], table, source)

    weight = (
        np.ones(len(table)) if roles.weights is None else _weights(table[roles.weights], source)
    )
    notes += _lone_levels(table, encoding, source) + source.notes
    names = _row_names(raw.drop(columns=table.columns) if roles.label is None else raw, roles.label)
    is_kept = np.zeros(len(raw), dtype=bool)
    is_kept[table.index] = True
    return Design(
        formula.text or _written(formula),
        formula.target.name,
        next(iter(formula.target.columns.values()), formula.target.name),
        encoding,
        table.reset_index(drop=True),
        X,
        y,
        classes,
        weight,
        roles.weights,
        source.labels[is_kept],
        None if names is None else names[is_kept].reset_index(drop=True),
        source.labels[~is_kept],
        notes,
    )


def _declared_categories(formula: Formula) -> set[str]:
    """Columns that appear only as ``C(column)``, so that their cells can stay as written."""
    factors = formula.factors
    declared = {name for factor in factors if (name := factor.declared_category)}
    others = [factor for factor in factors if not factor.declared_category]
    return declared - {name for factor in others for name in factor.columns.values()}


def _clean_columns(
    raw: pd.DataFrame, source: Source, formula: Formula, roles: Roles, declared: set[str]
) -> tuple[pd.DataFrame, list[str]]:
    """The formula's columns as numbers or categories, less the optional ones that are unusable."""
    plain = {factor.name for factor in formula.factors if factor.is_column}
    cleaned, notes = {}, []
    for name in dict.fromkeys(name for one in formula.factors for name in one.columns.values()):
        is_forced, is_optional = name in roles.categorical, name in formula.optional
        if is_optional and is_unnamed(name):
            if raw[name].notna().any():
                notes.append(f"Left out {name}: it has no name in the header.")
            continue
        if is_forced or name in declared:
            column = columns.as_categories(raw[name], source, verbatim=is_forced)
        elif raw[name].dtype.kind in "mM" and name not in plain:
            column = raw[name]  # For an expression such as date.dt.year.
        else:
            column = columns.interpret(raw[name], source)
        is_checked = name in plain and not is_forced and name != formula.target.name
        if (reason := _why_unusable(column, source, is_checked=is_checked)) is None:
            cleaned[name] = column
        elif is_optional:
            notes.append(f"Left out column {name!r}: {reason}.")
        else:
            role = "the response" if name in formula.target.columns.values() else "a feature"
            raise InputError(f"Column {name!r} cannot be {role}: {reason}.")
    if roles.weights is not None:
        cleaned[roles.weights] = columns.as_numbers(raw[roles.weights], source)
    # Columns that were clean already stay in one array, which may then serve as the design.
    table = raw[[name for name in raw.columns if name in cleaned]].copy(deep=False)
    for name, column in cleaned.items():
        if column.dtype != np.float64 or not np.may_share_memory(column, raw[name]):
            table[name] = column
    return table, notes


def _why_unusable(column: pd.Series, source: Source, *, is_checked: bool) -> str | None:
    n_values = column.count()
    if n_values == 0:
        return "it is empty"
    if not (is_checked and columns.is_categorical(column)):
        return None
    reason = columns.looks_like_identifier(len(column.cat.categories), n_values)
    if 2 * n_values < len(column):
        reason = "it is text and mostly empty, like remarks"
    option = source.option("categorical", str(column.name))
    return reason and f"{reason} ({option} would fit it anyway)"


def _without_absent_columns(formula: Formula, table: pd.DataFrame, notes: list[str]) -> Formula:
    terms = tuple(
        term
        for term in formula.terms
        if all(name in table.columns for factor in term for name in factor.columns.values())
    )
    if not terms and (formula.terms or formula.text is None):
        problem = f"There is no column to predict {formula.target.name!r} from."
        raise InputError(" ".join([problem, *notes]))
    return replace(formula, terms=terms)


def _complete_rows(table: pd.DataFrame, source: Source, notes: list[str]) -> pd.DataFrame:
    gaps = {str(name): column.isna().to_numpy() for name, column in table.items() if column.hasnans}
    if not gaps:
        return table
    is_incomplete, where = (
        np.any(list(gaps.values()), axis=0),
        listed([repr(name) for name in gaps]),
    )
    if is_incomplete.all():
        raise InputError(f"No row is complete: each lacks a value in one of {where}.")
    notes.append(_dropped(f"with missing values in {where}", table.index[is_incomplete], source))
    return table[~is_incomplete]


def _learn(formula: Formula, table: pd.DataFrame) -> dict[Factor, Learnt | Grouping]:
    return {factor: Learner(factor, table, formula.context).learn() for factor in formula.factors}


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
    if not finite.any():
        raise InputError(f"No row has a finite value of {' and '.join(failing)}.")
    notes.append(
        _dropped(f"with no finite value of {listed(failing)}", table.index[~finite], source)
    )
    return finite


def _dropped(cause: str, positions: pd.Index, source: Source) -> str:
    count = f"{len(positions):,} of {len(source.labels):,}"
    return f"Dropped {count} rows {cause}: {source.rows(positions)}."


def _refuse_identifiers(
    learnt: Mapping[Factor, Learnt | Grouping], table: pd.DataFrame, source: Source, roles: Roles
) -> None:
    """``C(column)`` asks for dummies, but hardly for one on nearly every row."""
    for factor, one in learnt.items():
        if factor.is_column or not isinstance(one, Grouping):
            continue
        reason = columns.looks_like_identifier(len(one.levels), len(table), most=MAX_TERMS)
        if reason and len(one.levels) > columns.MOST_CODES:
            name = next(iter(columns_in(one.argument)), factor.name)
            if name not in roles.categorical:
                option = source.option("categorical", name)
                raise InputError(
                    f"{factor.name} cannot be a feature: {reason} ({option} would fit it anyway)."
                )


def _response(
    target: Factor, learnt: Learnt | Grouping, table: pd.DataFrame
) -> tuple[Floats, tuple[str, ...] | None]:
    if isinstance(learnt, Learnt):
        values = outputs(learnt.full.expression, table)
        if len(values) != 1:
            raise InputError(f"The response {target.name} must be one column.")
        return np.array(values[0]), None
    codes, found = pd.factorize(pd.Series(learnt.argument.evaluate(table)))
    places = pd.Index(learnt.levels).get_indexer(pd.Index(map(columns.level_name, found)))
    return places[codes].astype(np.float64), learnt.levels


def _check_finite(
    names: list[str], values: list[Floats], table: pd.DataFrame, source: Source
) -> None:
    for name, column in zip(names, values, strict=True):
        if not np.isfinite(column).all():
            raise InputError(
                f"{name} has no finite value in {source.rows(table.index[~np.isfinite(column)])}. "
                "If it depends on other rows, compute it as a column first."
            )


def _weights(column: pd.Series, source: Source) -> Floats:
    if (column < 0).any():
        rows = source.rows(column.index[column < 0])
        raise InputError(f"The weights in {column.name!r} are negative in {rows}.")
    if not column.any():
        raise InputError(f"The weights in {column.name!r} are all zero.")
    return column.to_numpy(np.float64, copy=True)


def _lone_levels(table: pd.DataFrame, encoding: Encoding, source: Source) -> list[str]:
    """A misspelt category is fitted exactly, so nothing else would draw the eye to it."""
    arguments = [factor.argument for factor in encoding.factors if isinstance(factor, Categories)]
    lone = [
        f"{name}={columns.level_name(level)!r} ({source.rows([row])})"
        for name in dict.fromkeys(one.name for one in arguments if isinstance(one, Column))
        for row, level in table[name].drop_duplicates(keep=False).items()
    ]
    note = f"A category with one row fits it exactly, right or wrong: {listed(lone)}."
    return [note] if lone else []


def _row_names(candidates: pd.DataFrame, label: str | None) -> pd.Series | None:
    """The ``label`` column, or else the first column of text that tells most rows apart."""
    if label is not None:
        return candidates[label]
    for _, column in candidates.items():
        head = column.iloc[: columns.TELLING_VALUES]
        if pd.api.types.infer_dtype(head) == "string" and 2 * head.nunique() > len(head):
            return column
    return None


def _written(formula: Formula) -> str:
    """The formula that a target and features amount to. It is shown, and never parsed."""
    target, *features = (
        factor.name if factor.name.isidentifier() else f"`{factor.name}`"
        for factor in formula.factors
    )
    return f"{target} ~ {' + '.join(features)}"
