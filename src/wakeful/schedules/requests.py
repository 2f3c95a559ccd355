"""What each request does to a schedule's record."""

from datetime import datetime, timedelta

from msgspec.structs import replace

from wakeful.schedules.record import Plan, Record, ScheduleRequest
from wakeful.schedules.slots import ABORTED, Turn
from wakeful.schedules.timing import TICK, Timing

CHANGES_KEPT = 50


def apply(turn: Turn, request: ScheduleRequest, is_new: bool) -> None:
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
