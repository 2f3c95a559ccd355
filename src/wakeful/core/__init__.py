"""The interpreter: a model, a state, an input and the time give a new state and effects.

It does no I/O and has no clock or randomness. `inputs` accepts, `interpreter` advances.
"""
