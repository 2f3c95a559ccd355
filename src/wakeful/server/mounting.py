"""Paths, for an application that may be mounted inside another."""

from urllib.parse import quote

from fastapi import Request


def prefix_of(request: Request) -> str:
    """Under which the application is mounted, as a part of a URL."""
    return quote(request.scope.get("root_path", "").rstrip("/"))


def own_path(request: Request) -> str:
    """What follows that prefix, decoded."""
    path: str = request.scope["path"]
    return path.removeprefix(request.scope.get("root_path", ""))
