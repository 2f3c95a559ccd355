"""A reply token names an instance, a visit and a node, and is signed with that instance's secret.

Nothing is stored for it, and it can be verified for as long as the instance is kept.
"""

import re
import struct
from base64 import urlsafe_b64decode, urlsafe_b64encode
from hashlib import blake2b
from hmac import compare_digest
from typing import Any, NamedTuple

from wakeful.errors import UnknownToken

_PAYLOAD = struct.Struct(">13sIH")
_SIGNATURE_BYTES = 14
_TAG_BYTES = 2
LENGTH = 44
_SHAPE = re.compile(r"[A-Za-z0-9_-]{44,3000}")
"""The token for an early answer goes on with its service and reference."""
_IN_TEXT = re.compile(r"[BC][\w-]{16}[AQgw][A-D][\w-]{25}|[A-D](?<![\w-].)[\w-]{16}[AQgw][\w-]{26}(?![\w-])", re.ASCII)
"""The first letter comes from the time in the instance's id, and the 18th and 19th from the zeros that lead its visit.

So it is known even inside another word. From the 16 millionth visit on it must stand alone.
"""


class TokenPayload(NamedTuple):
    instance_id: str
    visit: int
    node_position: int
    tag: bytes
    """Tells the runs of a loop apart, in place of the signature's first bytes. Not all tokens have one."""


def tag_for(key_suffix: str) -> bytes:
    return bytes.fromhex(key_suffix[1:])[:_TAG_BYTES]


def sign(secret: bytes, instance_id: str, visit: int, node_position: int, tag: bytes = b"") -> str:
    payload = _PAYLOAD.pack(bytes.fromhex(instance_id), visit, node_position) + tag
    signature = blake2b(payload, key=secret, digest_size=_SIGNATURE_BYTES - len(tag)).digest()
    return urlsafe_b64encode(payload + signature).decode()


def read_unverified(token: object) -> TokenPayload:
    if not isinstance(token, str) or not _SHAPE.fullmatch(token):
        raise unknown_token()
    data = urlsafe_b64decode(token[:LENGTH])
    instance, visit, node_position = _PAYLOAD.unpack_from(data)
    return TokenPayload(instance.hex(), visit, node_position, data[_PAYLOAD.size : _PAYLOAD.size + _TAG_BYTES])


def verify(secret: bytes, token: str) -> TokenPayload:
    payload = read_unverified(token)
    if compare_digest(sign(secret, *payload), token):
        return payload
    payload = payload._replace(tag=b"")
    if not compare_digest(sign(secret, *payload), token):
        raise unknown_token()
    return payload


def hidden(text: str) -> str:
    """An error may quote a request, and with it the token, which is a credential."""
    return _IN_TEXT.sub("***", text)


def without_tokens(value: Any) -> Any:
    match value:
        case str():
            return hidden(value)
        case bytes():
            return hidden(value.decode("latin-1")).encode("latin-1")
        case dict():
            return {without_tokens(key): without_tokens(item) for key, item in value.items()}
        case list() | tuple():
            return [without_tokens(item) for item in value]
    return value


def unknown_token() -> UnknownToken:
    # The token is a credential, so the text leaves it out.
    return UnknownToken("no call has this reply token; sending it again will not help")
