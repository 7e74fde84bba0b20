"""Dates as people write them, and as the days since 1970-01-01 that a formula computes with."""

from typing import Any

import numpy as np
import pandas as pd

from steadfit.core.arrays import Floats

ORDERS = ("dmy", "mdy", "ymd")
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_NUMERIC = r"(\d{1,4})([-/.])(\d{1,2})\2(\d{1,4})((?:[ T,].*)?)"
_WORDED = rf"\d{{1,2}}\.?[- ]{_MONTH}[-, ]+\d{{2,4}}.*|{_MONTH} \d{{1,2}},? \d{{4}}.*"
DATE = rf"{_NUMERIC}|{_WORDED}"
# As in POSIX, the years 69 to 99 are of the last century.
PIVOT = 69
# Days that a 64-bit count of microseconds can hold, with room to spare.
FARTHEST = 1e8


def readings(cells: pd.Series, order: str | None) -> dict[str, pd.Series]:
    """The different ways to read text as dates, by the ``order`` of day, month and year.

    Only those that read the most cells are given, and the other cells are NaT. A time is the
    clock's, whatever its zone.
    """
    cells = cells.astype("string").str.replace(
        r"(:\d\d(?:\.\d+)?) ?(?:Z|UTC|[+-]\d\d:?\d\d)$", r"\1", regex=True
    )
    is_iso = cells.str.match(r"\d{4}-\d\d-\d\d")
    known = _parsed(cells[is_iso | cells.str.fullmatch(_WORDED, case=False)]).reindex(cells.index)
    fields = cells[~is_iso].str.extract(f"^{_NUMERIC}$").dropna()
    ways = {
        one: known.fillna(_in_order(fields, one)) if len(fields) else known
        for one in ((order,) if order else ORDERS)
    }
    most = max(dates.count() for dates in ways.values())
    ways = {one: dates for one, dates in ways.items() if dates.count() == most}
    spans = {one: dates.max() - dates.min() for one, dates in ways.items()}
    # Any day of the month could be a year of two digits, but then the years would be scattered.
    if len(ways) > 1 and "ymd" in ways and most and spans["ymd"] > min(spans.values()):
        del ways["ymd"]
    first = next(iter(ways))
    return {
        one: dates for one, dates in ways.items() if one == first or not dates.equals(ways[first])
    }


def _in_order(fields: pd.DataFrame, order: str) -> pd.Series:
    """A year of four digits that comes first is followed by the month, whatever the ``order``."""
    is_long = fields[0].str.len() == 4
    year, month, day = (
        fields[[0, 2, 3][order.index(part)]].where(~is_long, fields[own])
        for part, own in zip("ymd", [0, 2, 3], strict=True)
    )
    century = np.where(year.astype(int) < PIVOT, "20", "19")
    year = year.where(year.str.len() != 2, century + year)
    dates = year + "-" + month.str.zfill(2) + "-" + day.str.zfill(2)
    # The general reader would swap a month above 12 with its day.
    is_valid = pd.to_datetime(dates, format="%Y-%m-%d", errors="coerce").notna()
    return _parsed((dates + fields[4].str.lstrip(","))[is_valid & (year.str.len() == 4)])


def _parsed(cells: pd.Series) -> pd.Series:
    dates = pd.to_datetime(cells, format="ISO8601", errors="coerce", utc=True).dt.as_unit("us")
    if dates.hasnans:
        others = cells[dates.isna() & ~cells.str.fullmatch(r"\d{4}-\d\d-\d\d")]
        dates = dates.fillna(pd.to_datetime(others, format="mixed", errors="coerce", utc=True))
    return dates.dt.tz_localize(None)


def is_date(column: pd.Series) -> bool:
    """A length of time counts too."""
    return column.dtype.kind in "mM"


def as_days(column: pd.Series) -> Floats:
    """Since 1970-01-01 by the column's own clock, as R counts them."""
    if column.dtype.kind == "m":
        return column.to_numpy("timedelta64[us]") / np.timedelta64(1, "D")
    clock = column.dt.tz_localize(None).to_numpy("datetime64[us]")
    return (clock - np.datetime64(0, "us")) / np.timedelta64(1, "D")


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
