"""From a table in partitions and a formula to one encoding for all of them."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate

import numpy as np
import pandas as pd

from steadfit.core.blocks import Block
from steadfit.core.dask.blocks import ROWS_APART, DaskBlocks
from steadfit.core.dask.partitions import Partitions
from steadfit.core.errors import InputError
from steadfit.core.polynomial import MAX_TERMS
from steadfit.core.sampling import Draw
from steadfit.design import cleaning
from steadfit.design import matrix as design
from steadfit.design import scan as scanning
from steadfit.design.cleaning import Census, Reading, Roles
from steadfit.design.matrix import Design, Totals
from steadfit.design.pieces import Cells, Encoder, Leaders, Piece, Plan
from steadfit.design.scan import Place, Scan, Tally
from steadfit.design.statistics import StreamedObserved
from steadfit.files.parts.tables import PartedTable
from steadfit.files.source import Source
from steadfit.formula.encoding import Encoding
from steadfit.formula.expressions import is_rowwise
from steadfit.formula.identifiers import numeric_identifiers
from steadfit.formula.parsing import Factor, Formula
from steadfit.formula.transforms import Grouping, Learnt


@dataclass(frozen=True)
class StreamedDesign:
    """The ``pieces`` and their ``encoder``, with a priority ``sample`` of the rows."""

    pieces: Partitions[Piece]
    encoder: Encoder
    sample: Leaders
    levels: Mapping[str, Sequence[str]]
    n_weighted: int

    @property
    def encoding(self) -> Encoding:
        return self.encoder.empty.encoding

    def blocks(self, width: int, *, with_cells: bool = False) -> DaskBlocks:
        make = self.encoder.cell_blocks if with_cells else self.encoder.blocks
        return DaskBlocks(self.pieces.map(partial(make, width)), [np.nan] * len(self.pieces.parts))

    def design(self, cells: Cells) -> Design:
        """Of cells that may come from several partitions."""
        return self.encoder.design(replace(cells, table=_with_levels(cells.table, self.levels)))

    def threshold(self, size: int) -> float:
        """The least weight that a row of a sample of this ``size`` stands for."""
        return float(self.sample.rank[size]) if len(self.sample.rank) > size else 0.0

    def drawn(self, size: int) -> Draw:
        rows = self.design(self.sample.cells.take(slice(size)))
        block = Block(rows.X, rows.y, np.maximum(rows.weight, self.threshold(size)))
        return Draw(block, self.n_weighted, rows.totals.weight)


def build_streamed_design(
    table: PartedTable, formula: Formula, roles: Roles, seed: int
) -> StreamedDesign:
    """The steps of `build_design`, each as a pass. ``seed`` decides the sample."""
    header, notes = table.header, list[str]()
    plan = Plan(cleaning.readings(formula, roles), roles.weights, None)
    sources = table.sources([*plan.columns, *table.text_columns])
    found = scanning.scan(sources, plan, seed)
    if misread := _categories_taken_for_missing(plan, found):
        found = scanning.scan(sources, replace(plan, readings={**plan.readings, **misread}), seed)
    cleaning.check_has_rows(sum(found.lengths), header)
    notes += [f"In {sources.names[number]}: {note}" for number, note in found.notes]
    plan = _settled(plan, found, header, sources.names, formula, roles, notes)
    formula = design.without_absent_columns(formula, plan.readings, notes)
    lost = [name for name in found.contents if name not in plan.readings]
    sources = table.sources(plan.columns)
    if any(found.contents[name].n_values < sum(found.lengths) for name in lost):
        found = scanning.scan(sources, replace(plan, offsets=None), seed)  # Those rows return.

    if found.incomplete.count:
        gaps = [
            name for name in plan.readings if found.contents[name].n_values < sum(found.lengths)
        ]
        rows = _rows(found.incomplete, plan, header)
        notes.append(design.incomplete(gaps, found.incomplete.count, sum(found.lengths), rows))
    observed = _observed(sources, plan, found)
    learnt = design.learn(formula, observed)
    _refuse_dependence_on_other_rows(learnt)
    transforms = {
        key.name: one for key, one in learnt.items() if not (key.is_column or key.declared_category)
    }
    if transforms:
        checked = replace(plan, transforms=transforms)
        found = scanning.scan(sources, replace(checked, offsets=None), seed)
        if (tally := found.not_finite).count:
            failing = [name for name in transforms if name in found.failing]
            rows, total = _rows(tally, plan, header), sum(found.lengths)
            notes.append(design.not_finite(failing, tally.count, total, rows, found.n_kept))
            observed = _observed(sources, plan := checked, found)
            learnt = design.learn(formula, observed)

    design.refuse_identifiers(learnt, found.n_kept, header, roles)
    response = learnt.pop(formula.target)
    totals = Totals(
        found.n_kept,
        sum(found.lengths) - found.n_kept,
        found.total_weight,
        found.weights_are_counts,
    )
    empty = design.without_rows(formula, response, learnt, observed, header, roles, totals)
    notes += design.lone_levels(empty.encoding, partial(_lone, found, plan, header)) + header.notes
    notes += numeric_identifiers(formula, observed, sum(found.lengths))
    assert found.sample is not None
    empty = replace(empty, notes=notes, index=table.index)
    return StreamedDesign(
        observed.pieces,
        Encoder(plan, response, empty),
        replace(found.sample, cells=_labelled(found.sample.cells, plan)),
        _levels(found, plan),
        found.n_weighted,
    )


def _categories_taken_for_missing(plan: Plan, found: Scan) -> dict[str, Reading]:
    return {
        name: "category"
        for name, contents in found.contents.items()
        if contents.has_blank_part
        and set(contents.examples) == {"category"}
        and plan.readings[name] in ("any", "any or dates")
    }


def _settled(
    plan: Plan,
    found: Scan,
    header: Source,
    parts: Sequence[str],
    formula: Formula,
    roles: Roles,
    notes: list[str],
) -> Plan:
    """The plan for the usable columns, now that all partitions have said what they hold."""
    census = {}
    for name, contents in found.contents.items():
        scanning.check_consistent(name, contents, header, parts)
        if plan.readings[name] in ("any", "category"):
            scanning.check_letter_case(name, contents, header)
        n_levels = len(contents.levels) if contents.levels else None
        is_complete = not contents.has_too_many_levels
        census[name] = Census(sum(found.lengths), contents.n_values, n_levels, is_complete)
    readings: dict[str, Reading] = {}
    for name in cleaning.usable_columns(census, header, formula, roles, notes):
        contents, reading = found.contents[name], plan.readings[name]
        if contents.has_too_many_levels:
            raise InputError(f"Column {name!r} has over {MAX_TERMS:,} categories: leave it out.")
        if reading in ("any", "any or dates") and "other" not in contents.examples:
            reading = "category" if contents.levels else "number"
            if not header.is_file and contents.order is None and _are_numbers(contents.levels):
                notes.append(
                    f"Column {name!r} holds numbers as text, and was read as categories. Dask "
                    "turns decimals into text. If it is a quantity, use astype(float)."
                )
        readings[name] = reading
    unused = (name for name in found.name_columns or () if name not in readings)
    offsets = [0, *accumulate(found.lengths)] if header.is_file else None
    return Plan(readings, roles.weights, roles.label or next(unused, None), offsets=offsets)


def _are_numbers(levels: Collection[str]) -> bool:
    return bool(levels) and not pd.to_numeric(pd.Series(list(levels)), errors="coerce").hasnans


def _observed(sources: Partitions[Source], plan: Plan, found: Scan) -> StreamedObserved:
    design.check_any_weight(found.total_weight, plan.weights)
    assert found.sample is not None
    sample = _with_levels(found.sample.cells.table[list(plan.readings)], _levels(found, plan))
    weights = plan.weights if found.n_weighted < found.n_kept else None
    return StreamedObserved(sample.reset_index(drop=True), sources.map(plan.piece), weights=weights)


def _levels(found: Scan, plan: Plan) -> dict[str, list[str]]:
    contents = {name: found.contents[name] for name in plan.readings}
    return {name: one.ordered_levels for name, one in contents.items() if one.levels}


def _with_levels(table: pd.DataFrame, levels: Mapping[str, Sequence[str]]) -> pd.DataFrame:
    kinds = {name: pd.CategoricalDtype(pd.Index(own, dtype=object)) for name, own in levels.items()}
    return table.astype(dict.fromkeys(levels, object)).astype(kinds)


def _labelled(cells: Cells, plan: Plan) -> Cells:
    """The scan came before the rows were counted, and before the column of names was chosen."""
    table, labels = cells.table[list(plan.readings)], cells.labels
    if plan.offsets is not None:
        labels = labels + np.take(plan.offsets, table.index // ROWS_APART)
    if plan.names is None or cells.names is not None:
        return Cells(table, labels, cells.names)
    return Cells(table, labels, pd.Series(None, table.index, object, name=plan.names))


def _refuse_dependence_on_other_rows(learnt: Mapping[Factor, Learnt | Grouping]) -> None:
    for factor, one in learnt.items():
        if not is_rowwise(one.argument if isinstance(one, Grouping) else one.full.expression):
            raise InputError(
                f"{factor.name} depends on the other rows of its table, so partitions cannot be "
                "encoded alike. Use center or scale, or make it a column."
            )


def _rows(tally: Tally, plan: Plan, header: Source) -> str:
    return header.named([_label(place, plan) for place in tally.first], tally.count)


def _label(place: Place, plan: Plan) -> object:
    number, label = place
    return label if plan.offsets is None else label + plan.offsets[number]


def _lone(found: Scan, plan: Plan, header: Source, name: str) -> list[tuple[str, str]]:
    contents = found.contents[name]
    places = {level: contents.firsts[level] for level, n in contents.kept.items() if n == 1}
    return [(level, header.named([_label(place, plan)], 1)) for level, place in places.items()]
