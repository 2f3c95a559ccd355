"""The text of an alert, and storing and sending what a look has changed."""

import logging
from collections.abc import Sequence
from datetime import datetime

from wakeful.recovery.alerts.destinations import one_line
from wakeful.recovery.alerts.sender import AlertSender
from wakeful.recovery.watchdog.findings import Occurrence, ProblemGroup, ProblemKind
from wakeful.runtime.worker.maintenance import IsStopping
from wakeful.store.queries.alerts import Alerts, Lap, NewAlert, StoredAlert
from wakeful.telemetry.redaction import hidden
from wakeful.text import moment_text

log = logging.getLogger("wakeful")

MAX_TITLE, MAX_LINE = 150, 300
MAX_NAMED = 100


def new_alert(
    group: ProblemGroup, occurrences: Sequence[Occurrence], is_partial: bool, earlier: StoredAlert | None = None
) -> NewAlert:
    since = f", the first since {moment_text(group.since)}" if group.since else ""
    lines = [f"{'At least ' if is_partial else ''}{group.count:,} of this cause{since}.", ""]
    if earlier:
        names = ", ".join(each.name for each in unreported(occurrences, earlier))
        among = f", among them {names}" if names else ""
        lines.insert(0, f"There are new ones since the notice of {moment_text(earlier.opened_at)}{among}.")
    for each in group.samples:
        place = "".join((each.instance_id or "", f" at {each.element}" if each.element else ""))
        lines.append(one_line(hidden(f"{place}: {each.message}" if place else each.message), MAX_LINE))
    lines += ("", one_line(group.advice, MAX_LINE))
    named = tuple(dict.fromkeys((*(each.name for each in occurrences), *(earlier.named if earlier else ()))))
    title, replaces = one_line(hidden(group.title), MAX_TITLE), earlier.id if earlier else None
    return NewAlert(group.cause, group.kind, title, "\n".join(lines), group.count, named[:MAX_NAMED], replaces)


def unreported(occurrences: Sequence[Occurrence], alert: StoredAlert) -> list[Occurrence]:
    return [
        each for each in occurrences if each.name not in alert.named and (not each.time or each.time >= alert.opened_at)
    ]


def announce(
    alerts: Alerts,
    senders: Sequence[AlertSender],
    lap: Lap,
    opened: Sequence[NewAlert],
    over: Sequence[StoredAlert],
    now: datetime,
    is_stopping: IsStopping,
) -> bool:
    """False, with nothing done, if another program has stored its own look since `lap` was read."""
    cleared = {alert.id: alert for alert in over if alert.kind != ProblemKind.REPAIRED}
    if not alerts.conclude(lap, opened, cleared, [alert.id for alert in over if alert.id not in cleared], now):
        return False
    for new in opened:
        log.warning("alert: %s. %s", new.title, " ".join(new.body.split()))
    for alert in cleared.values():
        log.warning("cleared: %s", alert.title)
    for sender in senders if opened or cleared else ():
        sender.deliver(is_stopping)
    return True
