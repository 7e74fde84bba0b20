"""Dask collections with chosen partitions."""

from itertools import pairwise

import dask
import dask.dataframe as dd


def pieces(table, *shares):
    """Slices that end at these shares of the rows, and one for the rest."""
    ends = [round(share * len(table)) for share in (0, *shares, 1)]
    return [table.iloc[start:end] for start, end in pairwise(ends)]


def cut(table, *shares):
    """Those slices as partitions of unknown size."""
    return dd.from_delayed(list(map(dask.delayed, pieces(table, *shares))), table.iloc[:0])
