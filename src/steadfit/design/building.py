"""From a table and a formula to a design: one encoding for all of the table's partitions."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any

import numpy as np
import pandas as pd

from steadfit.core.dask.partitions import DaskPartitions
from steadfit.core.errors import InputError
from steadfit.core.partitions import ROWS_APART, OnePartition, Partitions
from steadfit.core.polynomial import MAX_TERMS
from steadfit.core.validation import check_seed
from steadfit.design import agreement, cleaning
from steadfit.design.account import Account
from steadfit.design.batches import Encoder
from steadfit.design.cleaning import Roles
from steadfit.design.matrix import Design, with_levels
from steadfit.design.pieces import Cells, Cleaned, Leaders, Piece, Plan
from steadfit.design.scan import Scan, scan
from steadfit.design.statistics import StreamedObserved
from steadfit.files import columns
from steadfit.files.parts.tables import Table
from steadfit.files.source import Source
from steadfit.formula.encoding import check_least_added, encode, least_added
from steadfit.formula.expressions import columns_in, is_rowwise
from steadfit.formula.identifiers import numeric_identifiers
from steadfit.formula.observed import Observed
from steadfit.formula.response import Response
from steadfit.formula.terms import Factor, Formula
from steadfit.formula.transforms.learner import Learner
from steadfit.formula.transforms.learnt import Grouping, Learnt

Factors = Mapping[Factor, Learnt | Grouping]


@dataclass(frozen=True)
class _Rows:
    """The ``pieces`` that a ``plan`` makes of the ``cleaned`` partitions, and their scan."""

    cleaned: Partitions[Cleaned]
    plan: Plan
    pieces: Partitions[Piece]
    scanned: Scan
    seed: int | None
    is_scanned_by_plan: bool = True

    @classmethod
    def of(cls, cleaned: Partitions[Cleaned], plan: Plan, seed: int | None) -> "_Rows":
        pieces = cleaned.map(plan.piece)
        return cls(cleaned, plan, pieces, scan(pieces, plan, seed), seed)

    @property
    def levels(self) -> dict[str, list[str]]:
        own = ((name, self.scanned.contents[name].levels) for name in self.plan.readings)
        return {name: levels.ordered for name, levels in own if levels and levels.names}

    @property
    def sample(self) -> Leaders | None:
        if (sample := self.scanned.sample) is None:
            return None
        return replace(sample, cells=_labelled(sample.cells, self.plan, self.is_scanned_by_plan))

    def observed(self) -> Observed:
        totals, plan = self.scanned.totals, self.plan
        if not totals.weight:
            raise InputError(f"The weights in {plan.weights!r} are all zero.")
        weights = plan.weights if totals.n_weighted < totals.n_rows else None
        if isinstance(self.pieces, OnePartition):
            return Observed(self.pieces.part.cells.table, raw=self.pieces.part.raw, weights=weights)
        assert self.scanned.sample is not None
        sample = with_levels(self.scanned.sample.cells.table[list(plan.readings)], self.levels)
        return StreamedObserved(sample.reset_index(drop=True), self.pieces, weights=weights)


def build_design(table: Table, formula: Formula, roles: Roles, random_state: Any = 0) -> Design:
    """Each step is at most one pass. ``random_state`` decides the sample of a table in parts."""
    header = table.header
    rows, notes = _usable_rows(table, formula, roles, random_state)
    formula = _without_absent_columns(formula, rows.plan.readings, notes)
    notes += Account(header, rows.plan, rows.scanned).incomplete()
    learnt = _learn(formula, observed := rows.observed())
    if not rows.pieces.is_held:
        _refuse_dependence_on_other_rows(learnt)
    transforms = {
        key.name: one for key, one in learnt.items() if not (key.is_column or key.declared_category)
    }
    if transforms:
        finite = _Rows.of(rows.cleaned, replace(rows.plan, transforms=transforms), rows.seed)
        if finite.scanned.not_finite.count:
            notes += Account(header, finite.plan, finite.scanned).not_finite()
            learnt = _learn(formula, observed := (rows := finite).observed())

    plan, scanned = rows.plan, rows.scanned
    coded = {key: learnt[key] for term in ((formula.target,), *formula.terms) for key in term}
    _refuse_identifiers(coded, scanned.totals.n_rows, header, roles)
    response, notation = Response.of(formula, learnt, observed), header.notation
    encoding = encode(formula, learnt, observed)
    encoding = replace(encoding, missing=notation.missing, date_orders=plan.date_orders)
    notes += Account(header, plan, scanned).lone_levels(encoding) + header.notes
    notes += [rows.pieces.located(note, number) for number, note in scanned.notes]
    notes += numeric_identifiers(formula, observed, sum(scanned.lengths))
    encoder = Encoder(plan, response, encoding, tuple(roles.cluster))
    return Design(
        formula.written,
        encoder,
        rows.pieces.map(encoder.whole if rows.pieces.is_held else encoder.by_steps),
        scanned.totals,
        list(dict.fromkeys(notes)),
        table.index,
        rows.sample,
        rows.levels,
        header.is_file,
    )


def _usable_rows(
    table: Table, formula: Formula, roles: Roles, random_state: Any
) -> tuple[_Rows, list[str]]:
    """Read the columns, settle what each holds, and leave out those that cannot be used."""
    header, notes = table.header, list[str]()
    plan = Plan(cleaning.readings(formula, roles), roles.weights, roles.label, roles.keep)
    plan = replace(plan, date_orders=header.date_orders)
    sources = table.sources([*plan.columns, *table.text_columns])
    seed = None if sources.is_held else check_seed(random_state)
    rows = _Rows.of(sources.map(plan.clean), plan, seed)
    if misread := agreement.categories_taken_for_missing(plan, rows.scanned):
        plan = replace(plan, readings={**plan.readings, **misread})
        rows = _Rows.of(sources.map(plan.clean), plan, seed)
    if orders := agreement.date_orders(rows.scanned.date_ways):
        plan = replace(plan, date_orders=orders)
        # A part that could be read in two ways may have been read in the wrong one.
        is_sure = sources.is_held or not any(one.doubts for one in rows.scanned.date_ways.values())
        rows = (
            replace(rows, plan=plan) if is_sure else _Rows.of(sources.map(plan.clean), plan, seed)
        )
    scanned, n_rows = rows.scanned, sum(rows.scanned.lengths)
    cleaning.check_has_rows(n_rows, header)
    if isinstance(sources, DaskPartitions):
        plan = replace(
            plan,
            readings=agreement.agreed_readings(plan, scanned, header, sources.names, notes),
            rows_before=[0, *accumulate(scanned.lengths)] if header.is_file else None,
        )
    census = {name: one.census(n_rows) for name, one in scanned.contents.items()}
    reasons = cleaning.left_out(census, header, formula, roles)
    readings = {name: how for name, how in plan.readings.items() if name not in reasons}
    unused = (name for name in scanned.name_columns or () if name not in readings)
    plan = replace(plan, readings=readings, names=roles.label or next(unused, None))
    notes += cleaning.left_out_notes(reasons, census, plan.names)
    if not sources.is_held:
        _refuse_unlisted_levels(formula, readings, scanned)
    if plan == rows.plan:
        return rows, notes
    cleaned = rows.cleaned if sources.is_held else table.sources(plan.columns).map(plan.clean)
    if any(name not in readings for name in scanned.gaps):  # Those rows return.
        return _Rows.of(cleaned, plan, seed), notes
    return _Rows(cleaned, plan, cleaned.map(plan.piece), scanned, seed, False), notes


def _refuse_unlisted_levels(formula: Formula, usable: Collection[str], scanned: Scan) -> None:
    """Parts are encoded by the scan's list of categories, which it keeps only up to the limit."""
    for name in (name for one in formula.factors for name in one.columns.values()):
        if name in usable and (levels := scanned.contents[name].levels) and not levels.names:
            raise InputError(f"Column {name!r} has over {MAX_TERMS:,} categories: leave it out.")


def _without_absent_columns(formula: Formula, usable: Collection[str], notes: list[str]) -> Formula:
    terms = tuple(
        term
        for term in formula.terms
        if all(name in usable for factor in term for name in factor.columns.values())
    )
    if not terms and (formula.terms or formula.text is None):
        problem = f"There is no column to predict {formula.target.name!r} from."
        raise InputError(" ".join([problem, *notes]))
    return replace(formula, terms=terms)


def _learn(formula: Formula, observed: Observed) -> dict[Factor, Learnt | Grouping]:
    learnt: dict[Factor, Learnt | Grouping] = {}
    added = 0
    for key in formula.factors:
        learnt[key] = Learner(key, observed, formula.context).learn()
        check_least_added(added := added + least_added([learnt[key]]))
    check_least_added(sum(least_added(learnt[key] for key in term) for term in formula.terms))
    return learnt


def _refuse_identifiers(learnt: Factors, n_rows: int, source: Source, roles: Roles) -> None:
    """``C(column)`` asks for dummies, but hardly for one on nearly every row."""
    for factor, one in learnt.items():
        if factor.is_column or not isinstance(one, Grouping):
            continue
        reason = columns.looks_like_identifier(len(one.levels), n_rows, most=MAX_TERMS)
        if reason and len(one.levels) > columns.MOST_CODES:
            name = next(iter(columns_in(one.expression)), factor.name)
            if name not in roles.categorical:
                option = source.option("categorical", name)
                raise InputError(
                    f"{factor.name} cannot be a feature: {reason} ({option} would fit it anyway)."
                )


def _refuse_dependence_on_other_rows(learnt: Factors) -> None:
    for factor, one in learnt.items():
        if not is_rowwise(one.expression):
            raise InputError(
                f"{factor.name} depends on the other rows of its table, so partitions cannot be "
                "encoded alike. Use center or scale, or make it a column."
            )


def _labelled(cells: Cells, plan: Plan, is_counted: bool) -> Cells:
    """The scan may have come before the rows were counted and the column of names was chosen."""
    table, labels, names = cells.table[list(plan.readings)], cells.labels, cells.names
    if plan.rows_before is not None and not is_counted:
        labels = labels + np.take(plan.rows_before, cells.order // ROWS_APART)
    if plan.names is not None and names is None:
        names = pd.Series(None, table.index, object, name=plan.names)
    return Cells(table, labels, names, cells.kept)
