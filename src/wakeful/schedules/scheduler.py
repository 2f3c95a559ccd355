"""The process that keeps a schedule: a singleton, with the schedule's name as its key, that re-invokes itself.

Each run waits for the next slot and for an order, side by side. Whichever comes first ends the run.
"""

import logging
from collections.abc import Mapping
from typing import Any

from wakeful.core.data.effects import ScheduleUpdate
from wakeful.core.kernel.context import Context, Handler, StateProxy, stored_schedule
from wakeful.errors import InvalidArgument, UnreadableState
from wakeful.formats.builder import Process
from wakeful.schedules import requests
from wakeful.schedules.record import Record, ScheduleRequest, as_value, from_value, pack, unpack
from wakeful.schedules.slots import ASK_AGAIN, REQUEST_MESSAGE, Turn
from wakeful.schedules.validation import local_moment

SCHEDULER = "wakeful.scheduler"
FINISH = "wakeful.Finish"
"""Ends a run. No date service raises this code, so a fault of one parks."""

log = logging.getLogger("wakeful")


def scheduler() -> Process:
    process = Process(SCHEDULER, singleton=True)
    process.start_on(REQUEST_MESSAGE)
    with process.run("wakeful.scheduler.obey", id="obey").on("over"):
        process.end("over")
    with process.scope("cycle") as cycle, process.parallel():
        with process.branch():
            with process.when("needs_date", id="needs-date"):
                with process.scope("asking") as asking:
                    process.run("wakeful.scheduler.ask", id="ask-for-date")
                with asking.on_timeout(ASK_AGAIN):
                    process.fail(FINISH, id="ask-again")
            process.run("wakeful.scheduler.plan", id="plan")
            with process.when("wake_at != null", id="has-slot"):
                process.sleep(until="#{wake_at}", id="wait-for-slot")
                process.run("wakeful.scheduler.start", id="start-runs")
                process.fail(FINISH, id="finish")
        with process.branch():
            process.receive(REQUEST_MESSAGE, id="wait-for-order")
            process.fail(FINISH, id="take-order")
    with cycle.on_fault(FINISH):
        pass
    process.reinvoke(send={"record": "record", "order": "order"})
    return process


def apply_request(ctx: Context) -> str | None:
    """Applies the order, if one has come. The first run takes up the stored record."""
    name, request = ctx.key or "", _take_request(ctx)
    record: Record | None
    if "record" in ctx.variables:
        read, record = None, _record(ctx)
    else:
        read = stored_schedule(ctx, name) or b""
        record = unpack(read, Record) if read else None
    is_new = record is None
    if record is None:
        if not (request and request.plan) or request.if_revision:
            return "over"
        record = Record(name, request.plan, ctx.now)
    if request and 0 < request.version < record.plan.version:
        request = None
    turn = Turn(ctx, record)
    if request:
        requests.apply(turn, request, is_new)
    turn.start_queued()
    deletes = request is not None and request.action == "delete" and request.id in record.changes
    _store(ctx, turn, deletes=deletes, read=read)
    ctx.variables["needs_date"] = record.state == "active" and record.ask_after is not None
    return "over" if record.state == "aborted" or record.is_finished else None


class Ask(StateProxy):
    """Has the user's service work out the next date."""

    def on_perform_call(self, ctx: Context) -> None:
        record = _record(ctx)
        timing = record.plan.timing
        assert timing.service and record.ask_after
        facts = {"schedule": record.name, "after": timing.not_before_start(record.ask_after)}
        ctx.call(timing.service, record.plan.variables | facts | {"timezone": timing.timezone})

    def on_handle_results(self, ctx: Context, result: Any) -> None:
        record = _record(ctx)
        timing = record.plan.timing
        if isinstance(result, Mapping) and result and "next" not in result:
            raise InvalidArgument(f"{timing.service!r} must return a date, None, or a mapping with the entry 'next'")
        given = result.get("next") if isinstance(result, Mapping) else result
        slot = None if given is None else local_moment(given, timing.timezone, f"the answer of {timing.service!r}")
        if slot and record.last_slot and slot <= record.last_slot:
            raise InvalidArgument(f"{timing.service!r} gave {slot}, which is not after the last slot")
        if slot and timing.start and slot < timing.start:
            raise InvalidArgument(f"{timing.service!r} gave {slot}, which is before the schedule's start")
        record.next_slot, record.ask_after = timing.unless_over(slot), None
        _store(ctx, Turn(ctx, record))


def plan(ctx: Context) -> None:
    record = _record(ctx)
    ctx.variables["wake_at"] = ctx.now if record.is_finished else Turn(ctx, record).wake_at()


def start(ctx: Context) -> None:
    turn = Turn(ctx, _record(ctx))
    turn.start_queued()
    turn.take_due_slots()
    turn.start_queued()
    _store(ctx, turn)


HANDLERS: dict[str, Handler] = {
    "wakeful.scheduler.obey": apply_request,
    "wakeful.scheduler.ask": Ask,
    "wakeful.scheduler.plan": plan,
    "wakeful.scheduler.start": start,
}


def _record(ctx: Context) -> Record:
    return from_value(ctx.variables["record"], Record)


def _take_request(ctx: Context) -> ScheduleRequest | None:
    message, ctx.variables["order"] = ctx.variables.get("order"), None
    try:
        return None if message is None else from_value(message, ScheduleRequest)
    except UnreadableState as error:
        # To park would hold up the slots, and every order behind it.
        log.warning("the schedule %r has dropped a message: %s", ctx.key, error)
        return None


def _store(ctx: Context, turn: Turn, deletes: bool = False, read: bytes | None = None) -> None:
    """In the step's own commit, with the runs that it starts. That is why no slot is doubled or dropped."""
    record = turn.record
    if as_value(record) == ctx.variables.get("record") and not deletes:
        return
    record.revision += 1
    ctx.variables["record"] = as_value(record)
    owner = record.plan.target if record.plan.start_event else ""
    entries = {number: pack(entry) for number, entry in turn.entries.items()}
    ctx.asked.schedules.append(
        ScheduleUpdate(record.name, record.revision, owner, None if deletes else pack(record), entries, read)
    )
