"""Dates as people write them, and as the days since 1970-01-01 that a formula computes with."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from steadfit.core.arrays import Floats

ORDERS = ("dmy", "mdy", "ymd")
_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split()  # noqa: SIM905
_MONTH = rf"(?P<m>{'|'.join(_MONTHS)})[a-z]*\.?"
_WEEKDAY, _TIME = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?", r"(?P<time>(?:[ T,].*)?)"
_ZONED = r"(:\d\d(?:\.\d+)?) ?(Z|UTC|GMT|[+-]\d\d(?::?\d\d)?)$"
_DAY, _YEAR = r"(?P<d>\d{1,2})(?:\.|st|nd|rd|th)?", r"(?P<y>\d{4}|\d\d)"
_NUMERIC = rf"(?P<a>\d{{1,4}})[-/.](?P<b>\d{{1,2}})[-/.](?P<c>\d{{1,4}}){_TIME}"
_WORDED = (
    rf"{_WEEKDAY}{_DAY}[-/ ]?{_MONTH}[-/, ]*{_YEAR}{_TIME}",
    rf"{_WEEKDAY}{_MONTH}[- ]{_DAY}[-, ]+{_YEAR}{_TIME}",
)
_MONTHLY = (r"(?P<y>\d{4})-(?P<m>\d\d)", rf"{_MONTH}[- ](?P<y>\d{{4}})")
DATE, MONTHLY = (
    re.sub(r"\?P<\w+>", "?:", "|".join(own)) for own in ((_NUMERIC, *_WORDED), _MONTHLY)
)
# As in POSIX, the years 69 to 99 are of the last century. From 40 on, that is a doubtful reading.
PIVOT, DOUBTFUL_YEAR = 69, 2040
# Days that a 64-bit count of microseconds can hold, with room to spare.
FARTHEST = 1e8


@dataclass(frozen=True)
class Ways:
    """The ``orders`` in which a column can be read, and a message for each two that differ."""

    orders: tuple[str, ...]
    doubts: Mapping[tuple[str, str], str]

    def plus(self, other: "Ways") -> "Ways":
        orders = tuple(order for order in self.orders if order in other.orders)
        return Ways(orders, {**other.doubts, **self.doubts})

    @property
    def doubt(self) -> str | None:
        return next((self.doubts[two] for two in self.doubts if set(two) <= set(self.orders)), None)


def readings(cells: pd.Series, order: str | None) -> dict[str, pd.Series]:
    """Text as dates, for each ``order`` of day, month and year that reads the most cells.

    The other cells are NaT. A time is its clock's, or in UTC if there are several zones.
    """
    cells = cells.astype("string")
    if not has_several_zones(cells):
        cells = cells.str.replace(_ZONED, r"\1", regex=True)
    is_iso = cells.str.match(r"\d{4}-\d\d-\d\d")
    known, others = _parsed(cells[is_iso]).reindex(cells.index), cells[~is_iso]
    fields = _fields(others, _NUMERIC)
    for pattern in (*_WORDED, *_MONTHLY) if len(fields) < len(others) else ():
        if len(own := _fields(others, pattern)):
            numbers = {name: str(place) for place, name in enumerate(_MONTHS, start=1)}
            month = own["m"].str.lower().replace(numbers)
            day, time = own.get("d", month.str[:0] + "1"), own.get("time", month.str[:0])
            known = known.fillna(_joined(own["y"], month, day, time))
    ways = {
        one: known.fillna(_in_order(fields, one)) if len(fields) else known
        for one in ((order,) if order else ORDERS)
    }
    most = max(dates.count() for dates in ways.values())
    ways = {one: dates for one, dates in ways.items() if dates.count() == most}
    # Any day could be a year of two digits. But days run to the month's end, and as years they
    # would scatter the dates over decades.
    if most and {"dmy", "ymd"} <= ways.keys() and fields["a"].astype(int).between(28, 31).any():
        spans = {one: ways[one].max() - ways[one].min() for one in ways}
        if spans["ymd"] > spans["dmy"]:
            del ways["ymd"]
    return ways


def has_several_zones(cells: pd.Series) -> bool:
    """Midnights are days, whatever their zones."""
    zones = cells[cells.str.contains(":")].str.extract(_ZONED)[1]
    return zones.nunique() > 1 and not cells.str.contains(r"[ T]00:00(?::00)?(?![:\d])").all()


def _fields(cells: pd.Series, pattern: str) -> pd.DataFrame:
    return cells.str.extract(f"^{pattern}$", flags=re.IGNORECASE).dropna()


def _in_order(fields: pd.DataFrame, order: str) -> pd.Series:
    """A year of four digits that comes first is followed by the month, whatever the ``order``."""
    is_long = fields["a"].str.len() == 4
    year, month, day = (
        fields["abc"[order.index(part)]].where(~is_long, fields[own])
        for part, own in zip("ymd", "abc", strict=True)
    )
    return _joined(year, month, day, fields["time"])


def _joined(year: pd.Series, month: pd.Series, day: pd.Series, time: pd.Series) -> pd.Series:
    year = year.where(year.str.len() != 2, np.where(year.astype(int) < PIVOT, "20", "19") + year)
    dates = year + "-" + month.str.zfill(2) + "-" + day.str.zfill(2)
    # The general reader would swap a month above 12 with its day.
    is_valid = pd.to_datetime(dates, format="%Y-%m-%d", errors="coerce").notna()
    return _parsed((dates + time.str.lstrip(","))[is_valid & (year.str.len() == 4)])


def _parsed(cells: pd.Series) -> pd.Series:
    """Of text that begins with a year, month and day."""
    dates = pd.to_datetime(cells, format="ISO8601", errors="coerce", utc=True).dt.as_unit("us")
    if dates.hasnans:
        is_day = pd.to_datetime(cells.str[:10], format="%Y-%m-%d", errors="coerce").notna()
        others = cells[dates.isna() & is_day]
        dates = dates.fillna(pd.to_datetime(others, format="mixed", errors="coerce", utc=True))
    return dates.dt.tz_localize(None)


def is_date(column: pd.Series) -> bool:
    """A length of time counts too."""
    return column.dtype.kind in "mM"


def as_days(column: pd.Series, *, by_clock: bool = False) -> Floats:
    """Since 1970-01-01, as R counts them: in UTC, or ``by_clock`` in the column's own zone."""
    if column.dtype.kind == "m":
        return column.to_numpy("timedelta64[us]") / np.timedelta64(1, "D")
    if isinstance(column.dtype, pd.ArrowDtype):
        column = pd.to_datetime(column.astype(object).where(column.notna()))
    if column.dt.tz is not None:
        column = column.dt.tz_localize(None) if by_clock else column.dt.tz_convert(None)
    return (column.to_numpy("datetime64[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "D")


def year(days: Any) -> Floats:
    return _counted(days, "Y") + 1970


def month(days: Any) -> Floats:
    """January is 1."""
    return _counted(days, "M") % 12 + 1


def weekday(days: Any) -> Floats:
    """Monday is 0, as in Python. 1970 began on a Thursday."""
    return (np.floor(days) + 3) % 7


def _counted(days: Any, unit: str) -> Floats:
    is_valid = np.abs(days) < FARTHEST
    dates = np.floor(np.where(is_valid, days, 0)).astype(np.int64).astype("datetime64[D]")
    return np.where(is_valid, dates.astype(f"datetime64[{unit}]").astype(np.int64), np.nan)
