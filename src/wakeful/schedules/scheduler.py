"""The process that keeps a schedule: a singleton, with the schedule's name as its key, that re-invokes itself.

Each run waits for the next slot and for a request, side by side. Whichever comes first ends the run.
"""

import logging
from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Any

from msgspec.structs import replace

from wakeful.core.data.tokens import ROOT
from wakeful.core.kernel.context import Context, Handler, StateProxy, lookups_of
from wakeful.core.kernel.step import Step
from wakeful.errors import InvalidArgument, UnreadableState
from wakeful.formats.builder import Process
from wakeful.schedules.record import TICK, Plan, Record, ScheduleRequest, Timing, from_value, unpack
from wakeful.schedules.slots import ABORTED, ASK_AGAIN, REQUEST_MESSAGE, Turn
from wakeful.schedules.validation import local_moment

SCHEDULER = "wakeful.scheduler"
FINISH = "wakeful.Finish"
"""Ends a run. No date service raises this code, so a fault of one parks."""

log = logging.getLogger("wakeful")
CHANGES_KEPT = 50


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
    """Applies the request, if one has come. The first run takes up the stored record."""
    request, read = _take_request(ctx), _read(ctx)
    record = _record(ctx) if "record" in ctx.variables else unpack(read, Record) if read else None
    is_new = record is None
    if record is None:
        if not (request and request.plan) or request.if_revision:
            return "over"
        record = Record(ctx.key or "", request.plan, ctx.now)
    if request and 0 < request.version < record.plan.version:
        request = None
    turn = Turn(ctx, record, read)
    if request:
        _change_record(turn, request, is_new)
    turn.start_queued()
    turn.store(deletes=request is not None and request.action == "delete" and request.id in record.changes)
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
        Turn(ctx, record, _read(ctx)).store()


def plan(ctx: Context) -> None:
    record = _record(ctx)
    ctx.variables["wake_at"] = ctx.now if record.is_finished else Turn(ctx, record).wake_at()


def start(ctx: Context) -> None:
    turn = Turn(ctx, _record(ctx), _read(ctx))
    turn.start_queued()
    turn.take_due_slots()
    turn.start_queued()
    turn.store()


def admit_resumed_run(step: Step) -> bool:
    """False if the run that this instance is part of must stay suspended, because another is active.

    An admitted run writes the stored record. So of two that go on at once, or of one and a new run, only one commits.
    """
    read = step.lookups.schedule(step.state.schedule) if step.state.schedule else None
    if not read or (record := unpack(read, Record)).plan.overlap == "allow":
        return True
    turn = Turn(Context(step, step.state.tokens[ROOT], None, "resume", {}, None), record, read)
    if turn.has_a_run():
        return False
    turn.add_run(step.lookups.root_id)
    record.resumes += 1
    step.effects.schedules += (turn.update(),)
    return True


HANDLERS: dict[str, Handler] = {
    "wakeful.scheduler.obey": apply_request,
    "wakeful.scheduler.ask": Ask,
    "wakeful.scheduler.plan": plan,
    "wakeful.scheduler.start": start,
}


def _record(ctx: Context) -> Record:
    return from_value(ctx.variables["record"], Record)


def _read(ctx: Context) -> bytes:
    return lookups_of(ctx).schedule(ctx.key or "") or b""


def _take_request(ctx: Context) -> ScheduleRequest | None:
    message, ctx.variables["order"] = ctx.variables.get("order"), None
    try:
        return None if message is None else from_value(message, ScheduleRequest)
    except UnreadableState as error:
        # To park would hold up the slots, and every request behind it.
        log.warning("the schedule %r has dropped a message: %s", ctx.key, error)
        return None


def _change_record(turn: Turn, request: ScheduleRequest, is_new: bool) -> None:
    record = turn.record
    if request.if_revision not in (None, "" if is_new else record.last_change):
        return
    if is_new:
        record.knows_declaration = True
    elif request.action == "declare" and request.plan and not (request.is_forced or record.knows_declaration):
        _infer_declaration(record, request.plan, request.user)
    declared = record.declared or record.plan
    match request:
        case ScheduleRequest(action="declare", plan=plan) if plan and (is_new or request.is_forced):
            _take_plan(turn, plan, request, is_new)
        case ScheduleRequest(action="declare", plan=plan) if plan and request.has_same_timer and record.is_overridden:
            record.plan, record.declared = replace(plan, timing=record.plan.timing), plan
            return
        case ScheduleRequest(action="declare", plan=plan) if plan and plan != declared:
            _take_plan(turn, _merged(record, declared, plan), request, is_new)
            declared = plan
        case ScheduleRequest(action="reschedule", timing=timing) if timing:
            if needs_new_slots(record, timing, turn.now):
                _retime(turn, timing, request, is_new)
            else:
                _ask_again(turn)
        case ScheduleRequest(action="pause") if record.state == "active":
            turn.take_due_slots(is_last_turn=True)
            record.state = "paused"
        case ScheduleRequest(action="unpause") if record.state == "paused":
            record.state = "active"
            turn.pass_over("the schedule was paused")
        case ScheduleRequest(action="run"):
            turn.run_now(request.user, request.id)
            return
        case ScheduleRequest(action="abort" | "delete"):
            turn.skip([due.slot for due in record.queue], ABORTED)
            turn.pass_over(ABORTED)
            record.state, record.queue, record.next_slot, record.ask_after = "aborted", [], None, None
            if request.cancels:
                turn.cancel_runs(request.user)
        case _:
            return
    record.declared = None if declared == record.plan else declared
    record.changed_by, record.changed_at = request.user, turn.now
    record.changes = [*record.changes, request.id][-CHANGES_KEPT:]


def needs_new_slots(record: Record, timing: Timing, now: datetime) -> bool:
    return record.state == "aborted" or timing != record.plan.timing or record.is_ahead(now)


def new_slots(record: Record | None, timing: Timing, anchor: datetime, now: datetime) -> tuple[datetime, datetime]:
    """For a new timing: what its interval counts from, and the time after which its first slot lies."""
    if record and record.is_ahead(now):
        record = None
    keeps_anchor = record and record.state != "aborted" and timing.every == record.plan.timing.every
    # No slot comes twice. A first one that is just now counts, and a single date does even if it has passed.
    since = timing.at or (now if timing.start == now else None)
    after = max(filter(None, (since - TICK if since else now, record.last_slot if record else None)))
    return record.anchor if record and keeps_anchor else min(anchor, now).replace(microsecond=0), after


def _infer_declaration(record: Record, plan: Plan, user: str) -> None:
    """Version 1 has only noted who changed it last. If that was another user than the code's, its times are theirs."""
    record.knows_declaration = True
    # Creating it sets the anchor, and takes one revision. So does each slot.
    just_after = record.anchor + timedelta(seconds=1)
    was_changed = (record.changed_at or record.anchor) >= just_after or record.revision > record.entries + 1
    if was_changed and record.changed_by != user and not plan.start_event:
        declared = replace(record.declared or record.plan, timing=plan.timing)
        record.declared = None if declared == record.plan else declared


def _merged(record: Record, declared: Plan, plan: Plan) -> Plan:
    """The timing, or the rest, stays as an operator has set it if the declaration has not changed that part."""
    if record.state == "aborted" or plan.start_event:
        return plan
    rest = record.plan if replace(plan, timing=declared.timing) == declared else plan
    return replace(rest, timing=record.plan.timing if plan.timing == declared.timing else plan.timing)


def _take_plan(turn: Turn, plan: Plan, request: ScheduleRequest, is_new: bool) -> None:
    record = turn.record
    if is_new or needs_new_slots(record, plan.timing, turn.now):
        _retime(turn, plan.timing, request, is_new)
    elif plan.variables != record.plan.variables:
        _ask_again(turn)
    record.plan = plan


def _ask_again(turn: Turn) -> None:
    record = turn.record
    if record.plan.timing.service and not (record.ask_after or (record.next_slot and record.next_slot <= turn.now)):
        record.next_slot, record.ask_after = None, turn.now


def _retime(turn: Turn, timing: Timing, request: ScheduleRequest, is_new: bool) -> None:
    record = turn.record
    turn.take_due_slots(is_last_turn=True)
    turn.pass_over("the schedule was changed")
    anchor, after = new_slots(None if is_new else record, timing, request.anchor or turn.now, turn.now)
    if record.is_ahead(turn.now):
        record.last_slot = record.idle_at = None
    record.anchor, record.plan = anchor, replace(record.plan, timing=timing)
    record.state = "paused" if record.state == "paused" else "active"
    record.next_slot, record.ask_after = timing.after(after, anchor), after if timing.service else None
