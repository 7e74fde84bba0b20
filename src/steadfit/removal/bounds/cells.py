"""Steps 2 and 3: groups of rows that have a constant of their own, and what that costs a row."""

import numpy as np
from scipy import sparse

from steadfit.core.arrays import Floats, Indices


class Cells:
    """Disjoint groups of weighted rows. The label -1 is in no cell."""

    def __init__(self, label: Indices, weight: Floats) -> None:
        self.rows = np.flatnonzero((label >= 0) & (weight > 0))
        _, first, self.cell = np.unique(label[self.rows], return_index=True, return_inverse=True)
        self.leaders = self.rows[first][self.cell]
        """For each row in a cell, the cell's first row."""
        self.share = weight[self.rows] / np.bincount(self.cell, weight[self.rows])[self.cell]
        """Each such row's share of its cell's weight."""
        self.members = sparse.csr_array(
            (np.ones(len(self.rows)), (self.cell, self.rows)), shape=(len(first), len(label))
        )

    def centre(self, values: Floats) -> None:
        """Subtract each cell's mean, in place, from rows scaled by the roots of their weights."""
        if len(self.rows):
            root = np.sqrt(self.share)
            constants = sparse.csr_array((root, (self.cell, np.arange(len(root)))))
            inside = values[self.rows]
            values[self.rows] = inside - constants.T @ (constants @ inside)

    def charged(self, values: Floats) -> Floats:
        """``x + <x>``, where ``<x>`` is a row's share of its cell's total, and 0 outside cells."""
        if not len(self.rows):
            return values
        total = values.copy()
        total[self.rows] += self.share * (self.members @ values)[self.cell]
        return total
