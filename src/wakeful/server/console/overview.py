"""What needs attention now, and what has happened lately."""

from datetime import timedelta
from typing import Literal

from fastapi import Response

from wakeful.access import Role
from wakeful.recovery.watchdog.findings import ProblemKind
from wakeful.reserved_names import JOB, OVERLAP
from wakeful.server.auth import AuthRouter
from wakeful.server.console.rendering import render
from wakeful.server.request import AppRequest

router = AuthRouter()

SPANS = {"15m": timedelta(minutes=15), "1h": timedelta(hours=1), "6h": timedelta(hours=6), "24h": timedelta(days=1)}
BARS = 60
MAX_CAUSES, MAX_ALERTS, MAX_PROCESSES = 5, 10, 8
MAX_CAUSES_READ = 20
_SHOWN_ELSEWHERE = (ProblemKind.INCIDENT, ProblemKind.NEEDS_PERSON, ProblemKind.HELD, ProblemKind.REPAIRED)
"""The page has these from their source, so their alerts would only repeat it."""


@router.get("/", Role.VIEWER)
def overview(request: AppRequest, span: Literal["15m", "1h", "6h", "24h"] = "15m") -> Response:
    engine = request.engine
    processes = engine.monitor.processes()
    busy = [row for row in processes if row.running or row.completed or not row.name.startswith(JOB)]
    # A resumed run that waits for its turn needs no attention. If it is overdue, there is an alert.
    causes = [each for each in engine.causes(MAX_CAUSES_READ) if each.service != OVERLAP or each.needing_person]
    return render(
        request,
        "overview.html",
        causes=causes[:MAX_CAUSES],
        has_more_causes=len(causes) > MAX_CAUSES,
        holds=engine.holds(),
        alerts=[alert for alert in engine.monitor.open_alerts() if alert.kind not in _SHOWN_ELSEWHERE][:MAX_ALERTS],
        is_watched=engine.settings.watchdog.enabled,
        workers=engine.monitor.count_engines(),
        running=sum(row.running for row in processes),
        failed=sum(row.failed for row in processes),
        processes=sorted(busy, key=lambda row: (-row.failed, -row.running, -row.completed))[:MAX_PROCESSES],
        activity=engine.activity(SPANS[span], SPANS[span] / BARS),
        span=span,
        spans=SPANS,
        step=SPANS[span] / BARS,
    )
