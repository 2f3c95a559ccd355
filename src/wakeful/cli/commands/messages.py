"""`publish`, `broadcast` and `messages`. None of them creates a database or calls a service."""

from datetime import timedelta
from typing import TYPE_CHECKING, Any

import click

from wakeful.cli.commands.common import first, main, open_engine
from wakeful.cli.options.common import Target, with_idempotency_key, with_limit, with_user, with_variables
from wakeful.cli.output.text import Piece, emit, emit_or_say, say, say_if_more, show_list
from wakeful.errors import InvalidArgument
from wakeful.text import counted, moment_text

if TYPE_CHECKING:
    from wakeful._exports import Message


@main.command()
@click.argument("name")
@click.option("--key", metavar="KEY", help="The correlation key: by default, a wait has its instance's business key.")
@with_variables
@click.option(
    "--ttl",
    metavar="TIME",
    help="How long to buffer it: seconds or ISO 8601. 0 never does.  [default: a day, plus its instance's delays]",
)
@with_user
@with_idempotency_key
def publish(name: str, key: str | None, ttl: str | None, target: Target, as_json: bool, **options: Any) -> None:
    """Send a message to the instance that waits for it.

    If none does, it starts the process that begins with it, or else is buffered.
    """
    lasts = None if ttl is None else _read_ttl(ttl)
    with open_engine(target) as engine:
        receipt = engine.publish(name, key=key, ttl=lasts, **options)
    if as_json:
        emit(receipt)
    elif receipt.duplicate:
        first = f"went to {receipt.instance_id}" if receipt.instance_id else "was buffered"
        say(f"Not sent again: the first message with this idempotency key {first}.")
    elif receipt.instance_id:
        say(f"Delivered to {receipt.instance_id}")
    else:
        say(f"Buffered: nothing takes {name} with {f'the key {key}' if key else 'no key'} yet.")


@main.command()
@click.argument("name")
@with_variables
@with_user
@with_idempotency_key
def broadcast(name: str, target: Target, as_json: bool, **options: Any) -> None:
    """Send a BPMN signal to all that listen for it now."""
    with open_engine(target) as engine:
        engine.broadcast(name, **options)
    emit_or_say(as_json, {"name": name}, f"Sent {name} to all that listen for it.")


@main.command()
@click.option("--name", metavar="NAME", help="Only messages of this name.")
@click.option("--key", metavar="KEY", help="Only those with this correlation key.")
@click.option("--discard", is_flag=True, help="Delete those that have expired or were refused. It needs --name.")
@with_limit
def messages(name: str | None, key: str | None, discard: bool, limit: int, target: Target, as_json: bool) -> None:
    """List the messages that are not delivered, oldest first."""
    if discard:
        _discard(name, key, target, as_json)
        return
    with open_engine(target) as engine:
        shown, has_more = first(engine.messages(name, key), limit)
    if as_json:
        emit(shown)
    else:
        if_empty = "No messages match." if name or key else "There are no undelivered messages."
        show_list(("NAME", "KEY", "STATUS", "PUBLISHED", "EXPIRES"), map(_row, shown), if_empty)
    say_if_more(has_more, limit)


def _discard(name: str | None, key: str | None, target: Target, as_json: bool) -> None:
    if name is None:
        raise click.UsageError("--discard needs --name")
    with open_engine(target) as engine:
        count = engine.discard_messages(name, key)
    emit_or_say(as_json, {"discarded": count}, f"Discarded {counted(count, 'expired or refused message')}.")


def _row(message: "Message") -> list[Piece]:
    status = f"{message.status}: {message.reason}" if message.reason else message.status
    key = "(signal)" if message.is_broadcast else message.key or "-"
    expires = moment_text(message.expires_at) if message.expires_at else "-"
    return [message.name, key, status, moment_text(message.published_at), expires]


def _read_ttl(text: str) -> timedelta:
    from pydantic import TypeAdapter

    from wakeful.settings.field_types import Span

    try:
        return TypeAdapter[timedelta](Span).validate_python(text)
    except (ValueError, OverflowError):
        raise InvalidArgument(
            f"--ttl takes seconds or a duration such as PT2H, up to a year, not {text!r:.80}"
        ) from None
