"""The stylesheets, the script and the icon. The login page needs them, and they hold no data."""

from functools import cache
from hashlib import sha256
from importlib.resources import files

from fastapi import Response

from wakeful.server.auth import AuthRouter
from wakeful.server.errors import HttpError

router = AuthRouter()

_TYPES = {"css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}


@cache
def _contents() -> dict[str, bytes]:
    found = [*(files("wakeful.server.console") / "static").iterdir(), files("wakeful.diagrams") / "diagram.css"]
    return {file.name: file.read_bytes() for file in found}


@cache
def fingerprint(name: str) -> str:
    """It is a part of the address, so that a browser may keep the file for good."""
    return sha256(_contents()[name]).hexdigest()[:10]


@router.get("/static/{name}", None)
async def asset(name: str) -> Response:
    if name not in _contents():
        raise HttpError(404, "not-found", "there is no such file")
    headers = {"Cache-Control": "public, max-age=31536000, immutable"}
    return Response(_contents()[name], media_type=_TYPES[name.rpartition(".")[2]], headers=headers)
