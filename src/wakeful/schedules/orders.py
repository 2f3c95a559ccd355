"""What each order does to a schedule's record."""

from msgspec.structs import replace

from wakeful.schedules.record import Order
from wakeful.schedules.slots import Turn
from wakeful.schedules.timing import TICK, Timing


def apply(turn: Turn, order: Order, is_new: bool) -> None:
    record = turn.record
    is_fresh = is_new or record.state == "aborted"
    match order:
        case Order(action="declare", plan=plan) if plan:
            if is_fresh or plan.timing != record.plan.timing:
                _retime(turn, plan.timing, is_fresh)
            elif plan.variables != record.plan.variables:
                _ask_again(turn)
            record.plan = plan
        case Order(action="reschedule", timing=timing) if timing:
            if is_fresh or timing != record.plan.timing:
                _retime(turn, timing, is_fresh)
            else:
                _ask_again(turn)
        case Order(action="pause") if record.state == "active":
            turn.take_due_slots(is_last_turn=True)
            record.state = "paused"
        case Order(action="unpause") if record.state == "paused":
            record.state = "active"
            turn.pass_over("the schedule was paused")
        case Order(action="run") if record.state != "aborted":
            turn.run_now(order.user)
            return
        case Order(action="abort" | "delete"):
            reason = "the schedule was aborted"
            turn.skip([due.slot for due in record.queue], reason)
            turn.pass_over(reason)
            record.state, record.queue, record.next_slot, record.ask_after = "aborted", [], None, None
            if order.cancels:
                turn.cancel_runs()
        case _:
            return
    record.changed_by, record.changed_at = order.user, turn.now


def _ask_again(turn: Turn) -> None:
    record = turn.record
    if record.plan.timing.service and not (record.ask_after or (record.next_slot and record.next_slot <= turn.now)):
        record.next_slot, record.ask_after = None, turn.now


def _retime(turn: Turn, timing: Timing, is_fresh: bool) -> None:
    record = turn.record
    turn.take_due_slots(is_last_turn=True)
    turn.pass_over("the schedule was changed")
    if is_fresh or timing.every != record.plan.timing.every:
        record.anchor = turn.now.replace(microsecond=0)
    record.plan = replace(record.plan, timing=timing)
    record.state = "paused" if record.state == "paused" else "active"
    # No slot comes twice. A first one that is just now counts, and a single date does even if it has passed.
    since = timing.at or (turn.now if timing.start == turn.now else None)
    after = max(filter(None, (since - TICK if since else turn.now, record.last_slot)))
    record.next_slot, record.ask_after = timing.after(after, record.anchor), after if timing.service else None
