"""Tells which failures have one cause: the same service and error type, and a message that differs only in its ids."""

import re
from hashlib import blake2b

from wakeful.failure import Failure

MASK = "#"
LONGEST_PATTERN = 300

_VARYING = re.compile(
    r"""
      [\w.+-]{1,64}@[\w-]+(?:\.[\w-]+)+               # an e-mail address
    | \b(?=[0-9a-f]{6})(?:[0-9a-f]{2}){3,}\b           # hex, which by chance may have no digit
    | \b(?=[a-z_-]{0,64}[A-Z][\w-]{0,64}[A-Z])(?=[\w-]{16})[a-z]{2,8}_[A-Za-z]+\b   # a provider's id, likewise
    | (?<![\w-])[\w-]*?\d[\w-]*                        # any word with a digit in it
    """,
    re.VERBOSE,
)
_RUN_OF_MASKS = re.compile(r"""#(?:[-\s.,:;/+='"]*#)+""")


def masked(message: str) -> str:
    """A list of ids, a time or an address becomes one mask, as its length varies too."""
    return _RUN_OF_MASKS.sub(MASK, " ".join(_VARYING.sub(MASK, message).split()))[:LONGEST_PATTERN]


def cause_id(service: str | None, failure: Failure) -> str:
    return blake2b(f"{service or ''}\n{failure.code}\n{masked(failure.message)}".encode(), digest_size=5).hexdigest()
