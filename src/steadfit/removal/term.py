"""One contrast: search for the worst rows, then prove that none are much worse."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np

from steadfit.core.arrays import Floats, Indices
from steadfit.removal.audit import Audit
from steadfit.removal.bounds.coordinates import Contrast
from steadfit.removal.bounds.proof import Influence, Others, Proof
from steadfit.removal.bounds.span import Direction
from steadfit.removal.levels import Levels
from steadfit.removal.search import NO_ROWS, Search

# Ways to prepare the rows, tried in order until a range is tight. All are sound.
RARE = (10, 2, 1)
"""Levels of at most this many times k rows get cells."""
CAPS = (np.inf, 3.2, 1.6, 0.8, 0.4, 0.2)
"""Rows are shrunk until their leverage is about this over k."""
BALANCES = (1, 0.6, 0.35)
TIGHT = 1.05
SIDES = (1, -1)


@dataclass(frozen=True)
class End:
    """One end of a range. Removing the ``rows`` gives ``attained``."""

    proved: float
    attained: float
    rows: Indices


class Worst(NamedTuple):
    """The furthest move found. Its ``value``, within ``error``, has digits that ``fall`` loses."""

    fall: float
    value: float
    error: float
    rows: Indices


class Term:
    """One contrast. ``side`` is 1 for how far it can fall, and -1 for how far it can rise.

    The contrast is ``a @ y``, and distances are in the units that give ``a`` length 1.
    """

    def __init__(self, audit: Audit, contrast: Contrast, along: Direction, unit: Fraction) -> None:
        self.audit, self.contrast, self.along = audit, contrast, along
        self.unit, fit = unit * Fraction(along.size), audit.fit
        self.centre = float(along.u @ fit.w)
        self.centre_error, self.rounding = fit.misdirection(along), fit.rounding(along)
        self.to_zero = (abs(self.centre) - self.centre_error) / (1 + 4 * along.error)
        self._towards_zero = 1 if self.centre > 0 else -1
        self._searched: dict[tuple[int, int], Worst] = {}

    @classmethod
    def of(cls, audit: Audit, weights: Floats) -> "Term | None":
        """None if the rows do not determine this contrast."""
        contrast, size = audit.coordinates.contrast(weights)
        along = audit.fit.span.direction(contrast)
        if along is None:
            return None
        return cls(audit, contrast, along, size * Fraction(2) ** audit.y_exponent)

    @property
    def estimate(self) -> float:
        return self._in_users_units(self.centre)

    @property
    def has_sign(self) -> bool:
        return self.to_zero > self.rounding

    def ends(self, k: int) -> list[End]:
        """The lower and upper ends, over every removal of at most ``k`` rows."""
        return [self._end(k, side, self._reach(k, side)) for side in SIDES]

    def attained_ends(self, k: int) -> list[End]:
        return [self._end(k, side, np.inf) for side in SIDES]

    def reversing_rows(self, k: int) -> Indices | None:
        """At most ``k`` rows that were found to reverse the sign, by more than rounding."""
        worst = self._worst(k, self._towards_zero)
        return worst.rows if self._towards_zero * worst.value < -worst.error else None

    def fewest_reversing_rows(self, guess: int) -> Indices | None:
        """The fewest rows found to reverse the sign. The search starts from ``guess`` rows."""
        if not self.has_sign:
            return NO_ROWS
        reversing = list[Indices]()

        def survives(k: int) -> bool:
            if (rows := self.reversing_rows(k)) is not None:
                reversing.append(rows)
            return rows is None

        _last(survives, *((guess, self.audit.most_removed) if survives(guess) else (0, guess - 1)))
        return min(reversing, key=len, default=None)

    def safe_count(self, known: int, reversing: Indices | None) -> int:
        """The most rows proved unable to change the sign, if ``known`` rows already are."""
        side = self._towards_zero

        def is_proved(k: int) -> bool:
            if self._closed_form(k, side) < self.to_zero:
                return True
            choices = chain.from_iterable(self._ladders(k))
            proofs = (
                self._proof(one, side, balance) for one in choices for balance in BALANCES[:2]
            )
            return any(proof.holds(self.to_zero) for proof in proofs)

        most = self.audit.most_removed if reversing is None else len(reversing) - 1
        return _last(is_proved, known, most)

    def vital_rows(self, k: int) -> Indices | None:
        """A level of at most ``k`` rows without which the contrast is undetermined."""
        rows = self._smallest_vital_level if self._needed(k) else None
        return rows if rows is not None and len(rows) <= k else None

    @cached_property
    def _smallest_vital_level(self) -> Indices | None:
        rows = min(self._needed(len(self.audit.y)), key=len)
        rest = self.audit.refit(rows)
        return rows if rest and rest.span.direction(self.contrast) is None else None

    @cached_property
    def _levels(self) -> list[Levels]:
        a, root = self.audit.fit.span.Z @ self.along.u, np.sqrt(self.audit.weight)
        return [Levels.of(level, a, root) for level in self.audit.factors]

    def _needed(self, k: int) -> list[Indices]:
        return [rows for levels in self._levels for rows in levels.needed(k)]

    def _end(self, k: int, side: int, reach: float) -> End:
        worst = self._worst(k, side)
        far = reach * (1 + 4 * self.along.error) + self.centre_error
        proved = np.nextafter(self._in_users_units(self.centre - side * far), -side * np.inf)
        return End(float(proved), self._in_users_units(worst.value), worst.rows)

    def _reach(self, k: int, side: int) -> float:
        """The least fall that we can prove no ``k`` rows exceed."""
        fall, best, winner = self._worst(k, side).fall, self._closed_form(k, side), None
        if best < np.inf:
            return best
        for ladder in self._ladders(k):
            for rung, others in enumerate(ladder):
                reach = self._proof(others, side).least_delta(fall, best)
                if reach <= TIGHT * fall:
                    return reach
                if reach < best:
                    best, winner = reach, others
                elif rung and best < np.inf:
                    break
        if winner is None:
            return np.inf
        for balance in BALANCES[1:]:
            before, best = best, self._proof(winner, side, balance).least_delta(fall, best)
            if best > 0.97 * before or best <= TIGHT * fall:
                break
        return best

    def _influence(self, side: int) -> Influence:
        fit = self.audit.fit
        return Influence(fit.span.Z @ self.along.u, side * fit.r, fit.span.slip, fit.noise)

    def _closed_form(self, k: int, side: int) -> float:
        """A bound on the fall that is exact for no rows or one, and infinite for more."""
        if k > 1:
            return np.inf
        leverage = self.audit.fit.span.removed_gram.leverage
        return self.rounding + (self._influence(side).of_one_row(leverage) if k else 0)

    def _proof(self, others: Others, side: int, balance: float = 1) -> Proof:
        return Proof(self._influence(side), others, self._worst(others.k, side).rows, balance)

    def _ladders(self, k: int) -> Iterator[Iterator[Others]]:
        """For each choice of cells, the preparations to try."""
        tried = set()
        for rare in RARE if k and self.vital_rows(k) is None else ():
            codes = [levels.rare(rare * k) for levels in self._levels]
            if (key := tuple(map(bytes, codes))) not in tried:
                tried.add(key)
                yield self._ladder(k, codes)

    def _ladder(self, k: int, codes: list[Indices]) -> Iterator[Others]:
        """Ever lower caps, but only those that much reduce what ``k`` rows can carry."""
        last_odds = np.inf
        for cap in CAPS:
            prepared = self.audit.prepared(codes, cap / k)
            along = prepared[0].direction(self.contrast) if prepared else None
            if cap == np.inf and not along:
                return
            others = Others.of(*prepared, along, k) if prepared and along else None
            if others and (odds := others.theta / (1 - others.theta)) < 0.9 * last_odds:
                yield others
                if (last_odds := odds) < 0.25:
                    return

    def _worst(self, k: int, side: int) -> Worst:
        if (k, side) not in self._searched:
            self._searched[k, side] = self._search(k, side)
        return self._searched[k, side]

    def _search(self, k: int, side: int) -> Worst:
        best = Worst(0.0, self.centre, self.rounding + self.centre_error, NO_ROWS)
        for gone, fit in [(NO_ROWS, self.audit.fit), self.audit.dwarfing]:
            if k < max(len(gone), 1) or not fit or not (along := fit.span.direction(self.contrast)):
                continue
            (value, error), rows = fit.value(self.contrast), gone
            if k > len(gone):
                search = Search(fit.span.Z, side * fit.r, fit.span.removed_gram.leverage, along.u)
                removal = search.worst(k - len(gone), self._needed(k))
                fall, rows = removal.fall * along.size, np.union1d(gone, removal.rows)
                value, error = value - side * fall, error + 1e-9 * fall
                # An update cannot tell a lost direction from a small one, or undo a huge response.
                if removal.is_singular or abs(value) < 1e-6 * fall:
                    fresh = self.audit.refit(rows)
                    value, error = fresh.value(self.contrast) if fresh else (np.nan, np.inf)
            value, error = value / self.along.size, error / self.along.size
            if side * value < side * best.value:
                best = Worst(side * (self.centre - value), value, error, rows)
        return best

    def _in_users_units(self, value: float) -> float:
        try:
            return float(Fraction(value) * self.unit)
        except OverflowError:
            return float(np.copysign(np.inf, value))


def _last(holds: Callable[[int], bool], known: int, most: int) -> int:
    """A large count for which ``holds`` was true, or ``known``: by long steps, then bisection."""
    low, high = known, most + 1
    while high - low > max(1, low // 500):
        k = min(8 * low + 8, (low + high) // 2)
        low, high = (k, high) if holds(k) else (low, k)
    return low
