"""Printing a proved number, so that what is printed is true as well."""

import math
from decimal import ROUND_HALF_EVEN, Context


def rounded(value: float, digits: int, direction: str = ROUND_HALF_EVEN) -> str:
    """To so many significant ``digits``. A lower bound takes `decimal.ROUND_FLOOR`."""
    if not math.isfinite(value):
        return str(float(value))
    decimal = Context(prec=digits, rounding=direction).create_decimal_from_float(value)
    return f"{decimal:f}" if -5 < decimal.adjusted() < 10 else f"{decimal:e}"
