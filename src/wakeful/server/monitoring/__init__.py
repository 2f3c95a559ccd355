"""Health, readiness, metrics and the access log."""

from starlette.types import ASGIApp, Receive, Scope, Send

from wakeful.server.guard import guarded_router

router = guarded_router()


class Observing:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._app(scope, receive, send)
