"""The model that a command line asks for, checked before any work is done."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from steadfit.core.errors import InputError
from steadfit.design.cleaning import Roles
from steadfit.files.source import Source
from steadfit.files.wanted import Wanted
from steadfit.formula.parsing import needs_whole_table, parse_each
from steadfit.formula.terms import Formula, from_columns
from steadfit.methods import METHODS, having

ASSUMPTIONS = ("contamination", "kurtosis", "loss")


@dataclass(frozen=True)
class Request:
    """Each option's value by its name. One that was not given is None."""

    given: Mapping[str, Any]

    def __post_init__(self) -> None:
        target, formula = self.given["target"], self.given["formula"]
        if formula is not None and (target is not None or self.given["features"]):
            raise InputError("Give --formula, or --target with --features, but not both.")
        if self.given["keep"] and self.given["rows"] is None:
            raise InputError("--keep copies columns into the table of --rows. Name that file too.")
        if formula is None and target is None:
            raise InputError("Say what to predict, with --target COLUMN or --formula 'y ~ x'.")

    @property
    def wanted(self) -> Wanted:
        given, kept = self.given, [name for name in self.given["keep"] if name != "."]
        return Wanted.of(
            [given["target"], *given["features"], given["weights"], *given["cluster"], *kept],
            [given["label"], *given["categorical"], *given.get("by", ())],
            formula=given["formula"] or "",
            takes_others=given["formula"] is None and not given["features"],
        )

    @property
    def needs_whole(self) -> bool:
        return bool(self.given.get("by")) or needs_whole_table(self.given["formula"] or "")

    def model(self, source: Source) -> tuple[Formula, Roles]:
        (formula, *others), roles, _ = self.models(source)
        if others:
            raise InputError("This command takes one response, such as y or log(y), before ~.")
        return formula, roles

    def models(self, source: Source) -> tuple[list[Formula], Roles, list[str]]:
        """One for each response, and the columns that make groups."""
        given = self.given
        names = ("weights", "label", "categorical", "cluster", "keep")
        roles = Roles(*(given[name] for name in names)).spelt_as_in(source)
        by = list(map(source.require, given.get("by", ())))
        if given["formula"] is not None:
            return parse_each(given["formula"], source, roles.reserved + by), roles, by
        formula = from_columns(source, given["target"], given["features"], roles.reserved + by)
        return [formula], roles, by

    def assumptions(self) -> dict[str, Any]:
        """What a certificate rests on. The losses of shrinkage are the fit's, and not its."""
        from steadfit.sos.certificate import LOSSES

        assumed = {name: self.given[name] for name in ASSUMPTIONS if self.given[name] is not None}
        if assumed.get("contamination", "auto") == "auto":
            raise InputError(
                "A bound rests on the share of rows that may be wrong. State it, such as "
                "--contamination 0.05."
            )
        if assumed.get("loss", "squared") not in LOSSES:
            method = METHODS[self.given["method"]]
            if "loss" not in method.options or "loss" in method.assumes:
                raise InputError(f"A bound is on the --loss {' or '.join(LOSSES)}.")
            del assumed["loss"]
        return assumed

    def method_options(self, assumed: Collection[str] = ()) -> dict[str, Any]:
        """Options that a certificate has ``assumed`` need not apply to the method."""
        method, options = self.given["method"], {}
        for name in dict.fromkeys(name for one in METHODS.values() for name in one.options):
            if self.given[name] in (None, []) or (
                name in assumed and name not in METHODS[method].assumes
            ):
                continue
            if name not in METHODS[method].options:
                owners = " or ".join(having(name))
                raise InputError(
                    f"--{name.replace('_', '-')} applies to --method {owners}, and not to {method}."
                )
            options[name] = self.given[name]
        return options
