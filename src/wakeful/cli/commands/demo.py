"""`demo`: puts the story of `wakeful.demo` on the screen."""

import logging
import secrets
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

import click

from wakeful.cli.commands.common import main
from wakeful.cli.options.common import Target, with_json, with_port
from wakeful.cli.output.errors import Refusal
from wakeful.cli.output.logs import logging_to_stderr
from wakeful.cli.output.text import BAR_WIDTH, Styled, emit, fields_of, heading, progress_bar, say, table

if TYPE_CHECKING:
    from wakeful.demo import Reconciliation


@main.command(cls=click.Command)
@click.option("--db", metavar="URL", help="Keep the orders in this database.  [default: a temporary one]")
@click.option("--app", metavar="APP", expose_value=False, help="Not used: the demo has its own services.")
@click.option("--serve", is_flag=True, help="Open the console on a shop at work, with an outage to repair.")
@with_port
@with_json
def demo(db: str | None, serve: bool, port: int | None, as_json: bool) -> None:
    """Watch 400 orders survive two outages, in about ten seconds."""
    from wakeful.demo import play

    if (as_json or db) if serve else port is not None:
        raise click.UsageError("--serve takes neither --db nor --json" if serve else "--port goes with --serve")
    if serve:
        _serve(port)
        return
    with logging_to_stderr(logging.ERROR):
        result = play(db, _Screen(err=as_json))
    if as_json:
        emit(fields_of(result) | {"checks": result.checks, "adds_up": result.adds_up})
    else:
        _show_reconciliation(result, db)
    if not result.adds_up:
        failed = "; ".join(claim for claim, holds in result.checks.items() if not holds)
        raise Refusal(f"the demo's account does not add up. These checks failed: {failed}")


def _serve(port: int | None) -> None:
    from wakeful.access import Accounts
    from wakeful.demo import open_shop
    from wakeful.server.serving import Server, address_of, listen
    from wakeful.settings.sections import ServerSettings

    usual = ServerSettings()
    with listen(usual.host, usual.port if port is None else port) as listener, logging_to_stderr(logging.ERROR):
        say(Styled("Wakeful demo: a shop has lost its payment service for a while", bold=True))
        with suppress(KeyboardInterrupt), open_shop() as engine:
            accounts, password = Accounts(engine), secrets.token_hex(6)
            accounts.add_user("demo", "admin", password)
            link = f"{address_of(listener)}/welcome?code={accounts.invite('demo')}"
            Server(engine, listener).work(lambda: _invite(link, password))


def _invite(link: str, password: str) -> None:
    say("It is back, but the orders that failed meanwhile are still suspended. Preview their resume, and run it.")
    say("There are also a held service, two schedules and some refunds to review. Ctrl-C ends the demo.")
    say()
    say("  ", Styled(link, "cyan"))
    say()
    say(f"The link works once. After that, log in as demo with the password {password}")
    if sys.stdout.isatty():
        click.launch(link)


class _Screen:
    def __init__(self, err: bool) -> None:
        self._err = err
        self._scenes = 0

    def title(self, text: str, *lines: str) -> None:
        say(Styled(text, bold=True), err=self._err)
        for line in lines:
            say(line, err=self._err)

    def scene(self, text: str) -> None:
        self._scenes += 1
        say(err=self._err)
        say(Styled(f"{self._scenes}. {text}", bold=True), err=self._err)

    def tell(self, text: str) -> None:
        say(f"   {text}", err=self._err)

    @contextmanager
    def progress(self) -> Iterator[Callable[[int, int], None]]:
        reached = (0, 0)

        def advance(done: int, total: int) -> None:
            nonlocal reached
            reached = done, total
            draw(done, total)

        with progress_bar("  ") as draw:
            yield advance
        # The moving bar is erased, and is not drawn at all in a log. This one stays.
        done, total = reached
        bar = "━" * (BAR_WIDTH * done // max(total, 1))
        say("   ", Styled(bar.ljust(BAR_WIDTH), "cyan"), f" {done}/{total}", err=self._err)


def _show_reconciliation(result: "Reconciliation", db: str | None) -> None:
    heading("The account, read back from the engine")
    rows = (
        (result.orders, "orders", f"{result.completed} completed"),
        (result.shipped, "shipped", f"${result.paid:,} paid"),
        (result.declined, "declined", "stock released"),
        (result.recovered, "recovered", f"of {result.suspended} suspended, by the operator's resume"),
        (result.healed, "healed", f"of {result.unwatched} in the second outage, unaided"),
    )
    table(((f"{number:>3} {what}", Styled(note, dim=True)) for number, what, note in rows), indent="   ")
    say()
    for claim, holds in result.checks.items():
        say("   ", Styled("ok", "green") if holds else Styled("FAILED", "red", bold=True), f"  {claim}")
    say()
    if db is None:
        say("To keep the orders and look around: ", Styled("wakeful demo --db sqlite:///demo.db", "cyan"))
    else:
        say("To see a recovered order: ", Styled(Target(db, None).command("show", result.last_order), "cyan"))
