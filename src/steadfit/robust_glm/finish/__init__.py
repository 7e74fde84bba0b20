"""What follows the search: the fit on all rows, a stated budget, and maximum likelihood."""
