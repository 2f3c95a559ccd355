"""The interpreter: a model, a state, an input and the time give a new state and effects.

It does no I/O and has no clock or randomness. `accept` applies an input, and `advance` then moves the tokens.
"""
