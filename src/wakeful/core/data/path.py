"""The entries of a history that only its diagram reads: what the order of entered nodes leaves open."""

from wakeful.core.data.effects import Effects

TOOK, DIVERTED, INTERRUPTED = PATH_KINDS = ("took", "diverted", "interrupted")
"""The stored format. They have no element, as they are no event at one."""


def note_flow(effects: Effects, source: str, target: str, position: int) -> None:
    effects.record(TOOK, None, {"from": source, "to": target, "flow": position})


def note_diversion(effects: Effects, source: str, target: str) -> None:
    """The token leaves by no flow."""
    effects.record(DIVERTED, None, {"from": source, "to": target})


def note_interruption(effects: Effects, element: str) -> None:
    """Once, however many runs of a loop are ended together."""
    for kind, _, detail in reversed(effects.history):
        if kind != INTERRUPTED:
            break
        if detail == {"from": element}:
            return
    effects.record(INTERRUPTED, None, {"from": element})
