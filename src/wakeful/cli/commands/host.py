"""`host`."""

import logging
from contextlib import suppress
from typing import TYPE_CHECKING

import click

from wakeful.cli.output.logs import log, logging_to_stderr, with_log_format
from wakeful.errors import InvalidSetting

if TYPE_CHECKING:
    from wakeful._exports import ServiceHost


@click.command()
@click.argument("services", metavar="[SERVICE]...", nargs=-1)
@click.option("--amqp", metavar="URL", help="The broker.  [default: WAKEFUL_AMQP, wakeful.toml]")
@click.option("--app", metavar="APP", help="Your services: FILE.py or MODULE, with an optional :NAME.")
@click.option("--grace", metavar="SECONDS", help="How long a stop waits for running calls.  [default: 20]")
@click.option("--db", metavar="URL", expose_value=False, help="Not used: a host needs no database.")
@with_log_format
def host(services: tuple[str, ...], amqp: str | None, app: str | None, grace: str | None, log_format: str) -> None:
    """Serve the app's services from RabbitMQ, with no database.

    With any SERVICE named, it serves only those. It stops on SIGTERM or Ctrl-C, as a worker does.
    """
    from wakeful.settings import flags, without_password

    with logging_to_stderr(logging.INFO, log_format), flags(amqp=amqp, app=app, grace=grace), _make_host() as serving:
        if unknown := set(services) - serving.services.keys():
            raise InvalidSetting(f"the app has no service {min(unknown)!r}")
        serving.services = {name: serving.services[name] for name in services or serving.services}
        if not serving.services:
            raise InvalidSetting("there are no services to host; name your code with --app")
        # A signal that comes just before `run` takes the signals over is a request to stop like any other.
        with suppress(KeyboardInterrupt):
            for queue, name in serving.queues().items():
                log.info("%s reads the queue %s", name, queue)
            log.info("serving from %s", without_password(serving.settings.amqp or ""))
            serving.run()
        log.info("stopped")


def _make_host() -> "ServiceHost":
    from wakeful._exports import Engine, ServiceHost
    from wakeful.cli.options.app import load_registries
    from wakeful.settings import load_settings

    app = load_settings().app
    registries = load_registries(app) if app else []
    first = registries[0] if registries else None
    if isinstance(first, ServiceHost):
        return first
    # An app's own engine may have been given the broker and the routes as arguments.
    serving = ServiceHost(**dict(first.settings) if isinstance(first, Engine) else {})
    for registry in registries:
        serving.include(registry)
    return serving
