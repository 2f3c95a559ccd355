"""Lays a sketch out from left to right.

Each scope is a grid. `ranks` gives every block a column and a row, `grid` finds each line a way through free cells,
and `spacing` turns cells into coordinates. `nesting` does that from the innermost scope outwards.
"""
