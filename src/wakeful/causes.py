"""Tells which failures have one cause: the same service and error type, and a message that differs only in its ids."""

import re
from hashlib import blake2b

from wakeful.failure import Failure

MASK = "#"
LONGEST_PATTERN = 300

_VARYING = re.compile(
    r"""
      [\w.+-]{1,64}@[\w-]+(?:\.[\w-]+)+               # an e-mail address
    | (?<![\w-])[\w-]*?\d[\w-]*                      # any word with a digit in it
    | \b[a-f]{8,}\b                                  # hex, which by chance may have none
    | \b[a-z]{2,8}_(?=[a-z]{0,64}[A-Z])[A-Za-z]{14,}\b   # a provider's id, likewise
    """,
    re.VERBOSE,
)
_RUN_OF_MASKS = re.compile(r"""#(?:[-\s.,:;/+='"]*#)+""")


def masked(message: str) -> str:
    """A list of ids, a time or an address becomes one mask, as its length varies too."""
    return _RUN_OF_MASKS.sub(MASK, " ".join(_VARYING.sub(MASK, message).split()))[:LONGEST_PATTERN]


def cause_id(service: str | None, failure: Failure) -> str:
    return blake2b(f"{service or ''}\n{failure.code}\n{masked(failure.message)}".encode(), digest_size=5).hexdigest()
