"""The HTTP API, Camunda 7's REST API and the console, as one ASGI application. It needs the extra `server`."""

from wakeful.settings import needing_extra

with needing_extra("server", "the server"):
    from wakeful.server.app import create_app

__all__ = ["create_app"]
