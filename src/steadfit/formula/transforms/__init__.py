"""Turning a factor of a formula into an expression, learning centres, knots and categories.

The transforms have formulaic's names, arguments and values, and ``ns`` has R's values.
"""
