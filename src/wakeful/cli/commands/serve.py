"""`serve`."""

import logging
import os
from contextlib import suppress
from typing import TYPE_CHECKING

import click

from wakeful.cli.options.app import make_engine
from wakeful.cli.options.common import Target, with_target
from wakeful.cli.options.models import require_deployable
from wakeful.cli.output.logs import log, logging_to_stderr, with_log_format
from wakeful.cli.output.text import Styled, say

if TYPE_CHECKING:
    from wakeful._exports import Engine

with_port = click.option(
    "--port", metavar="N", type=click.IntRange(0, 65_535), help="0 takes any that is free.  [default: 8080]"
)


@click.command()
@click.argument("models", metavar="[MODEL]...", nargs=-1)
@click.option("--host", metavar="ADDRESS", help="0.0.0.0 lets other machines in.  [default: 127.0.0.1]")
@with_port
@click.option("--no-worker", is_flag=True, help="Leave services and timers to other programs.")
@with_log_format
@with_target
def serve(
    models: tuple[str, ...], host: str | None, port: int | None, no_worker: bool, log_format: str, target: Target
) -> None:
    """Run the HTTP API, the console and a worker, until stopped.

    Any MODEL is deployed first. Until there is an admin, it prints a one-time link by which you become the first.
    """
    from wakeful.server.serving import Server, address_of, listen
    from wakeful.settings import load_settings

    require_deployable(models)
    settings = load_settings()
    listener = listen(host or settings.server.host, settings.server.port if port is None else port)
    address = address_of(listener)
    if settings.callback_url is None:
        # Not as a flag, which would win over what the app gives its engine.
        os.environ["WAKEFUL_CALLBACK_URL"] = f"{address}/callbacks"
    with listener, logging_to_stderr(logging.INFO, log_format), make_engine(target) as engine:
        if models:
            engine.deploy(*models)
        engine.schema_version()
        with suppress(KeyboardInterrupt):
            Server(engine, listener, has_worker=not no_worker).work(lambda: _welcome(engine, address))
        log.info("stopped")


def _welcome(engine: "Engine", address: str) -> None:
    """The link goes to the terminal, and not to the log."""
    from wakeful.access import Accounts

    log.info("serving on %s", address)
    if not (accounts := Accounts(engine)).has_admin():
        say("There is no admin yet. To become the first, open this link. It works once:")
        say("  ", Styled(f"{address}/welcome?code={accounts.invite()}", "cyan"))
