"""What `stability` returns."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from steadfit.core import validation
from steadfit.core.arrays import Floats, Indices
from steadfit.core.errors import InputError
from steadfit.core.progress import Progress
from steadfit.removal import wording
from steadfit.removal.contrasts import position
from steadfit.removal.fence import Fence
from steadfit.removal.search import NO_ROWS
from steadfit.removal.term import End, Term


@dataclass(frozen=True)
class Study:
    """The terms, audited on the user's ``rows``: those of some weight that are inside the fence.

    Its counts and rows include those beyond the fence, which every removal takes.
    """

    terms: list[Term]
    rows: Indices
    labels: "pd.Index[Any]"
    n_rows: int
    fence: Fence | None
    is_weighted: bool
    progress: Progress

    @property
    def is_refuted(self) -> bool:
        return self.fence is not None and self.fence.is_refuted

    @property
    def fenced_out(self) -> Indices:
        return NO_ROWS if self.fence is None or self.is_refuted else self.fence.rows

    def ends(self, j: int, n_removed: int) -> list[End]:
        term, k = self.terms[j], n_removed - len(self.fenced_out)
        ends = term.attained_ends(k) if self.is_refuted else term.ends(k)
        return [replace(end, rows=self.users_rows(end.rows)) for end in ends]

    def unproved_sign(self, j: int, n_removed: int) -> str:
        """What to say of a sign that is not proved to hold."""
        if not (term := self.terms[j]).has_sign:
            return "zero"
        rows = term.reversing_rows(n_removed - len(self.fenced_out))
        return "not proved" if rows is None else "can change"

    def users_rows(self, rows: Indices) -> Indices:
        return np.union1d(self.fenced_out, self.rows[rows])


@dataclass(frozen=True, eq=False)
class Sign:
    """No ``safe`` rows change the sign, by proof. Removing ``rows``, named ``labels``, does.

    Those two are None if the search found no such rows.
    """

    name: str
    estimate: float
    n_rows: int
    safe: int
    rows: Indices | None
    labels: list[Any] | None
    fence: Fence | None

    def __str__(self) -> str:
        return wording.sign(
            self.name, self.estimate, self.n_rows, self.safe, self.labels, self.fence
        )

    __repr__ = __str__


@dataclass(frozen=True, eq=False, repr=False)
class Stability:
    """How far removing rows can move least squares. ``print`` it for the same in words.

    Each array has an entry for each column and then the intercept, or for each contrast.

    Attributes
    ----------
    names : list of str
    estimate : ndarray
        Least squares on all rows, or on those inside the fence.
    lower, upper : ndarray
        Proved: no removal of ``n_removed`` rows or fewer leaves this range. An end that is not
        proved is infinite.
    attained_lower, attained_upper : ndarray
        The furthest values that a search reached.
    lower_rows, upper_rows : list of ndarray
        The rows whose removal attains those values, as positions from 0.
    n_rows, n_removed : int
    fence : object or None
        Its ``width``, the ``rows`` beyond it, whether it ``is_refuted``, and the ``least_width``
        that would not be.
    """

    names: list[str]
    estimate: Floats
    lower: Floats
    upper: Floats
    attained_lower: Floats
    attained_upper: Floats
    lower_rows: list[Indices]
    upper_rows: list[Indices]
    n_rows: int
    n_removed: int
    fence: Fence | None
    _study: Study
    _signs: dict[int, Sign] = field(default_factory=dict)

    @classmethod
    def of(cls, study: Study, names: list[str], n_removed: int) -> "Stability":
        places = study.progress.steps(range(len(names)), "Proving ranges")
        lows, highs = zip(*(study.ends(j, n_removed) for j in places), strict=True)
        return cls(
            names=names,
            estimate=np.array([term.estimate for term in study.terms]),
            lower=np.array([end.proved for end in lows]),
            upper=np.array([end.proved for end in highs]),
            attained_lower=np.array([end.attained for end in lows]),
            attained_upper=np.array([end.attained for end in highs]),
            lower_rows=[end.rows for end in lows],
            upper_rows=[end.rows for end in highs],
            n_rows=study.n_rows,
            n_removed=n_removed,
            fence=study.fence,
            _study=study,
        )

    @property
    def table(self) -> pd.DataFrame:
        """The five arrays as a data frame, with ``sign``: "holds", "can change" or "not proved".

        It is "zero" for an estimate that is 0 to within rounding, and so has no sign to change.
        """
        columns = ["estimate", "lower", "upper", "attained_lower", "attained_upper"]
        table = pd.DataFrame({name: getattr(self, name) for name in columns}, index=self.names)
        holds = (self.lower > 0) | (self.upper < 0)
        others = [self._study.unproved_sign(j, self.n_removed) for j in range(len(table))]
        return table.assign(sign=np.where(holds, "holds", others))

    def sign(self, j: int | str) -> Sign:
        """How many rows it takes to change a sign, whatever ``remove`` was.

        Parameters
        ----------
        j : int or str
            The entry's position or name.

        Returns
        -------
        object
            ``safe`` is a count: removing any that many rows or fewer provably keeps the sign.
            ``rows`` holds the positions of the fewest rows found whose removal reverses it, and
            ``labels`` their labels; both are None if none were found. With a fence, all three
            include the rows beyond it. An estimate that is 0 to within rounding has no sign: then
            ``safe`` is 0 and the other two are empty.
        """
        j, study = position(j, self.names), self._study
        if j not in self._signs:
            term, n_out = study.terms[j], len(study.fenced_out)
            with study.progress.stage(f"Testing the sign of {self.names[j]}"):
                rows = term.fewest_reversing_rows(self.n_removed - n_out)
                if study.is_refuted or not term.has_sign:
                    safe = 0
                else:
                    holds = self.lower[j] > 0 or self.upper[j] < 0
                    known = self.n_removed - n_out if holds else 0
                    safe = n_out + term.safe_count(known, rows)
            if rows is not None and term.has_sign:
                rows = study.users_rows(rows)
            labels = None if rows is None else study.labels[rows].tolist()
            self._signs[j] = Sign(
                self.names[j], term.estimate, self.n_rows, safe, rows, labels, self.fence
            )
        return self._signs[j]

    def curve(
        self, counts: Iterable[int] | None = None, terms: Iterable[int | str] | None = None
    ) -> pd.DataFrame:
        """The ranges against the number of rows removed, to plot.

        Parameters
        ----------
        counts : iterable of int, optional
            By default, nine from none to twice ``n_removed``. With a fence they start at the
            number of rows beyond it.
        terms : iterable of int or str, optional
            The entries' positions or names. By default, all.

        Returns
        -------
        DataFrame
            ``term``, ``removed`` and the five arrays' names, with a row for each term and count.
        """
        study = self._study
        least = len(study.fenced_out)
        most = least + study.terms[0].audit.most_removed
        if counts is None:
            k = self.n_removed
            grid = np.append(np.linspace(least, k, 5), np.linspace(k, max(2 * k - least, k + 4), 5))
            counts = grid.astype(int).clip(max=most).tolist()
        counts = sorted({validation.check_count("Each count", k, least) for k in counts})
        if not counts or counts[-1] > most:
            raise InputError(f"counts must be from {least:,} to {most:,}, to leave enough rows.")
        chosen = [terms] if isinstance(terms, str | int) else terms
        places = range(len(self.names)) if chosen is None else chosen
        ranges = {position(j, self.names): np.empty((len(counts), 4)) for j in places}
        if not ranges:
            raise InputError("terms must name at least one coefficient.")
        # By counts first, because the terms share what is prepared for a count.
        for i, j in study.progress.steps(
            [(i, j) for i in range(len(counts)) for j in ranges], "Proving ranges"
        ):
            ranges[j][i] = self._range(j, counts[i])
        parts = (_curve(self.names[j], self.estimate[j], counts, ranges[j]) for j in ranges)
        return pd.concat(parts, ignore_index=True)

    def _range(self, j: int, k: int) -> tuple[float, ...]:
        if k == self.n_removed:
            return self.lower[j], self.upper[j], self.attained_lower[j], self.attained_upper[j]
        low, high = self._study.ends(j, k)
        return low.proved, high.proved, low.attained, high.attained

    def __str__(self) -> str:
        study = self._study
        k = self.n_removed - len(study.fenced_out)
        fragile = {
            name: len(rows)
            for name, term in zip(self.names, study.terms, strict=True)
            if (rows := term.vital_rows(k)) is not None
        }
        return wording.ranges(
            self.table, self.n_rows, self.n_removed, self.fence, fragile, study.is_weighted
        )

    __repr__ = __str__


def _curve(name: str, estimate: float, counts: list[int], ranges: Floats) -> pd.DataFrame:
    """A range proved for more rows holds for fewer, and a value attained by fewer stays so."""
    lower, upper, attained_lower, attained_upper = ranges.T
    return pd.DataFrame(
        {
            "term": name,
            "removed": counts,
            "estimate": estimate,
            "lower": np.maximum.accumulate(lower[::-1])[::-1],
            "upper": np.minimum.accumulate(upper[::-1])[::-1],
            "attained_lower": np.minimum.accumulate(attained_lower),
            "attained_upper": np.maximum.accumulate(attained_upper),
        }
    )
