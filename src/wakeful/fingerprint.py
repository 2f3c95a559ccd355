"""Tells which failures have one cause: the same service and error type, and a message that differs only in its ids."""

import re
from hashlib import blake2b

from wakeful.failure import Failure

MASK = "#"
MAX_PATTERN = 300

_VARYING = re.compile(
    r"""
      [\w.+-]{1,64}@[\w-]+(?:\.[\w-]+)+               # an e-mail address
    | (?<![\w-])[\w-]*?\d[\w-]*                      # any word with a digit in it
    | \b[a-f]{8,}\b                                  # hex, which by chance may have none
    | \b[a-z]{2,8}_(?=[a-z]{0,64}[A-Z])[A-Za-z]{14,}\b   # a provider's id, likewise
    """,
    re.VERBOSE,
)
_HTTP = r"(?:20[0-7]|30[0-8]|4[0-2]\d|431|444|451|49\d|5[0-2]\d|530|599)"
_BETWEEN = r"""[\s:=#'"(\[]{0,4}"""
# A number that counts or measures something is followed by its unit, or by more digits.
_ENDS = r"(?=$|[^\w\s.,:/%-]|[.,:](?!\d)|\s+(?:\W|(?:and|after|at|but|for|from|in|on|to|when|while|with)\b))"
_REASON = """(?-i:Bad|Client|Conflict|Forbidden|Gateway|Gone|Insufficient|Internal|Length|Locked|Method|Moved
    |Not[ ](?:Acceptable|Allowed|Found|Implemented|Modified)|Payload|Payment[ ]Required|Precondition|Proxy|Request
    |Server|Service|Too[ ]Many|Unauthorized|Unprocessable|Unsupported)"""
_STATUS = re.compile(
    rf"""
      (?: (?<![a-z\d])(?:status|errno|winerror|sqlstate|rc|http(?:/[\d.]{{1,3}})?)
        | (?<![a-z])(?:status|error|err|response|return|result|exit|reason|decline|http|with)[\s_-]?(?:code|status)
        | (?:^|(?<=[^\w\s])\s?)code
        | http\s?error
      ) (?:\s(?:is|was))? {_BETWEEN} (-?\d{{1,5}}|\d\d[A-Z]\d\d) (?![\w-]|[.,:/]\d)
    | (?<!key)error {_BETWEEN} (\d{{1,4}}) {_ENDS}
    | (?: ^ | -> | \b(?:answer(?:ed|s)?|code(?:\sof)?|failed|gave|got|received|replie[ds]|respon(?:ded|ds|se)
                       |occurred|refused|rejected|return(?:ed|s)|said|says)(?:\swith)?(?:\san?)?
      ) {_BETWEEN} ({_HTTP}) {_ENDS}
    | (?:error|response|\b{_REASON}(?-i:(?:\s[A-Z][a-z]+){{0,3}})) \s['(\[] ({_HTTP}) (?=[\s)\]])
    | (?<![\w.,-]) ({_HTTP}) (?=(?:\W{{1,2}}|\s-\s){_REASON}\b|\s(?:error|response|status)\b)
    """,
    re.VERBOSE | re.IGNORECASE,
)
"""Its one group that matches is a status code. The words around a number tell that from an id or an amount."""
_RUN_OF_MASKS = re.compile(r"""#(?:[-\s.,:;/+='"]*#)+""")


def masked(message: str) -> str:
    """A list of ids, a time or an address becomes one mask, as its length varies too. A status code stays."""
    text = " ".join(message.split())
    pieces: list[str] = []
    done = 0
    for status in _STATUS.finditer(text):
        start, end = status.span(status.lastindex or 0)
        pieces += (_VARYING.sub(MASK, text[done:start]), text[start:end])
        done = end
    return _RUN_OF_MASKS.sub(MASK, "".join((*pieces, _VARYING.sub(MASK, text[done:]))))[:MAX_PATTERN]


def cause_id(service: str | None, failure: Failure) -> str:
    return blake2b(f"{service or ''}\n{failure.code}\n{masked(failure.message)}".encode(), digest_size=5).hexdigest()
