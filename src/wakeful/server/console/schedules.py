"""Schedules: their list, their runs, their form and their buttons."""

from datetime import datetime, timedelta
from functools import cache
from typing import Annotated, Any, Literal, Self
from zoneinfo import available_timezones

from fastapi import Form, Query, Response
from pydantic import BaseModel

from wakeful.access import Role
from wakeful.engine import Engine
from wakeful.engine.queries import Queries
from wakeful.errors import InvalidArgument
from wakeful.expressions import parse_duration
from wakeful.reserved_names import JOB, is_users
from wakeful.schedules import validation
from wakeful.schedules.validation import BOUNDS
from wakeful.schedules.views import Schedule
from wakeful.server.audit import changes_text, schedule_or_none
from wakeful.server.auth import AuthRouter
from wakeful.server.console.fields import Checkbox, Text, shown, variables_of
from wakeful.server.console.rendering import done, render
from wakeful.server.request import AppRequest
from wakeful.text import length_text, zone_named

_KINDS = {"cron": "a cron expression", "every": "an interval", "at": "a date", "service": "a service"}
_MOMENTS = ("at", "start", "end")
_NEEDED = _KINDS | {
    "name": "a name",
    "target": "something to run",
    "timezone": "a time zone",
    "overlap": "a rule for overlaps",
    "missed": "a rule for missed slots",
}


class ScheduleForm(BaseModel):
    """A field that is sent empty takes its default, so all defaults are empty."""

    name: str = ""
    target: str = ""
    kind: Literal["cron", "every", "at", "service", ""] = ""
    cron: str = ""
    every: str = ""
    at: str = ""
    service: str = ""
    timezone: str = ""
    start: str = ""
    end: str = ""
    variables: str = ""
    types: str = ""
    key: str = ""
    overlap: str = ""
    missed: str = ""
    window: str = ""
    revision: str = ""
    """That of the schedule when the form was opened."""
    opened_at: str = ""
    """A new interval counts from this, both in the preview and once it is saved."""

    @classmethod
    def new(cls, now: datetime, **texts: Any) -> Self:
        usual = {"kind": "cron", "cron": "0 2 * * *", "every": "15 minutes", "timezone": "UTC"}
        return cls.model_validate(usual | {"overlap": "skip", "missed": "once", "opened_at": now.isoformat()} | texts)

    @classmethod
    def of(cls, schedule: Schedule, now: datetime) -> Self:
        return cls.new(now, **{name: text for name, text in _texts(schedule).items() if text})

    def times(self, old: Schedule | None) -> dict[str, Any]:
        """The arguments that say when."""
        if not self.kind:
            raise InvalidArgument("choose cron, an interval, a date or a service")
        given: dict[str, Any] = dict.fromkeys(_KINDS) | {name: self.needed(name) for name in (self.kind, "timezone")}
        given |= {"start": self.start.strip() or None, "end": self.end.strip() or None}
        # In another zone, the same text is another moment.
        is_in_same_zone = old is not None and old.timezone == given["timezone"]
        used = [name for name, value in given.items() if value and (is_in_same_zone or name not in _MOMENTS)]
        return given | self._left_alone(old, *used)

    def rules(self, old: Schedule | None) -> dict[str, Any]:
        given = {
            "variables": variables_of(self.variables, self.types),
            "key": self.key.strip() or None,
            "overlap": self.needed("overlap"),
            "missed": self.needed("missed"),
            "window": self.window.strip() or None,
        }
        return given | self._left_alone(old, *given)

    def upcoming(self, queries: Queries, old: Schedule | None) -> tuple[list[datetime], str]:
        """The next slots if it were saved now, and the name of their zone."""
        now = queries.now()
        timing = validation.timing(now, **self.times(old))
        anchor = validation.local_moment(self.opened_at, "UTC", "opened_at") if self.opened_at else now
        return queries.upcoming_slots(old.name if old else None, timing, anchor), timing.timezone

    def needed(self, name: str) -> str:
        text: str = getattr(self, name).strip()
        if not text:
            raise InvalidArgument(f"the schedule needs {_NEEDED[name]}, and that field is empty")
        return text

    def _left_alone(self, old: Schedule | None, *names: str) -> dict[str, Any]:
        """These keep their stored values, of which a field may not show all."""
        before = _texts(old) if old else {}
        return {
            name: getattr(old, name)
            for name in names
            if old and _as_sent(name, before[name] or "") == _as_sent(name, getattr(self, name))
        }


def _texts(schedule: Schedule) -> dict[str, Any]:
    variables = shown(schedule.variables)
    plain = ("name", "target", "cron", "service", "timezone", "key", "overlap", "missed", "revision")
    return {
        **{name: getattr(schedule, name) for name in plain},
        **{name: _on_the_clock(getattr(schedule, name), schedule.timezone) for name in _MOMENTS},
        "kind": next(kind for kind in _KINDS if getattr(schedule, kind)),
        "every": schedule.every and _interval_text(schedule.every),
        "window": schedule.window and _in_words(schedule.window),
        "variables": schedule.variables and variables.text,
        "types": variables.types,
    }


def _as_sent(name: str, text: str) -> str:
    """A browser drops or rewrites line breaks, and leaves out seconds that are zero."""
    if name in _MOMENTS:
        return f"{text}:00" if text.count(":") == 1 else text
    return text.replace("\r", "").replace("\n", "")


def _interval_text(every: str) -> str:
    step = parse_duration(every)
    return every if step.months else _in_words(step.delta)


def _in_words(span: timedelta) -> str:
    text = length_text(span)
    return f"{span.total_seconds():.15g} seconds" if text.endswith(" s") else text.replace(",", "")


def _on_the_clock(time: datetime | None, zone: str) -> str:
    return f"{time.astimezone(zone_named(zone)):%Y-%m-%dT%H:%M:%S}" if time else ""


router = AuthRouter()

PAGE, MAX_RUNS, MAX_LINES = 50, 50, 1_000


@router.get("/schedules", Role.VIEWER)
def schedules_page(request: AppRequest, cursor: str | None = None) -> Response:
    page = request.engine.queries.schedules().page(cursor, PAGE)
    listed = [(each, request.engine.schedule_runs(each.name, 10)) for each in page.items]
    return render(request, "schedules.html", schedules=listed, following=page.next)


@router.get("/schedule", Role.VIEWER)
def schedule_page(request: AppRequest, name: str = "") -> Response:
    schedule, runs = request.engine.find_schedule(name), request.engine.schedule_runs(name, MAX_RUNS)
    variables = shown(request.caller.view_of(schedule.variables))
    return render(request, "schedule.html", schedule=schedule, runs=runs, variables=variables)


@router.get("/job-runs/{id}", Role.VIEWER)
def job_run_page(request: AppRequest, id: str) -> Response:
    run = request.engine.run_log(id)
    values = {name: shown(request.caller.view_of(getattr(run, name))) for name in ("parameters", "result")}
    return render(request, "job_run.html", 200, run=run, max_lines=MAX_LINES, **values)


@router.get("/schedule/edit", Role.OPERATOR)
def schedule_form(request: AppRequest, name: str = "", target: str = "") -> Response:
    engine = request.engine
    old, now = engine.find_schedule(name) if name else None, engine.queries.now()
    form = ScheduleForm.of(old, now) if old else ScheduleForm.new(now, target=target)
    processes = [each for each in engine.queries.process_names() if is_users(each)]
    context = {"form": form, "old": old, "processes": processes, "jobs": engine.job_definitions(), "zones": _zones()}
    return render(request, "schedule_form.html", 200, **context | _preview(engine, form, old))


@router.get("/schedule/preview", Role.OPERATOR)
def schedule_preview(request: AppRequest, form: Annotated[ScheduleForm, Query()]) -> Response:
    old = schedule_or_none(request.engine, form.name) if form.revision else None
    return render(request, "schedule_preview.html", 200, form=form, **_preview(request.engine, form, old))


@router.post("/schedules", Role.OPERATOR)
def create_schedule(request: AppRequest, form: Annotated[ScheduleForm, Form()]) -> Response:
    request.note(target=(name := form.needed("name")))
    if schedule_or_none(request.engine, name):
        raise InvalidArgument(f"there is a schedule {name!r} already")
    given: dict[str, Any] = form.times(None) | form.rules(None) | {"anchor": form.opened_at or None}
    new = request.engine.schedule(name, form.needed("target"), user=request.caller.name, if_revision="", **given)
    request.note(changes_text(None, new))
    return done(request, "The schedule is created.", "/schedule", name=name)


@router.post("/schedule/edit", Role.OPERATOR)
def change_schedule(request: AppRequest, form: Annotated[ScheduleForm, Form()]) -> Response:
    engine = request.engine
    request.note(target=form.name)
    old = engine.find_schedule(form.name)
    if not form.revision:
        raise InvalidArgument("the form does not say which revision of the schedule it has shown; load it again")
    given = form.times(old)
    given |= {"if_revision": form.revision, "anchor": form.opened_at or None, "user": request.caller.name}
    if old.start_event:
        new = engine.reschedule(old.name, clear=[name for name in BOUNDS if given[name] is None], **given)
    else:
        new = engine.schedule(old.name, form.needed("target"), run_as=old.user, **given, **form.rules(old))
    request.note(changes_text(old, new))
    return done(request, "The schedule is saved.", "/schedule", name=old.name)


@router.post("/schedule/pause", Role.OPERATOR)
def pause_schedule(request: AppRequest, name: str = "") -> Response:
    request.note(target=name)
    request.engine.pause_schedule(name, user=request.caller.name)
    return done(request, "It is paused. The slots that pass meanwhile are skipped.", "/schedule", name=name)


@router.post("/schedule/unpause", Role.OPERATOR)
def unpause_schedule(request: AppRequest, name: str = "") -> Response:
    request.note(target=name)
    request.engine.unpause_schedule(name, user=request.caller.name)
    return done(request, "It runs again.", "/schedule", name=name)


@router.post("/schedule/run", Role.OPERATOR)
def run_schedule_now(request: AppRequest, name: str = "") -> Response:
    request.note(target=name)
    run = request.engine.run_schedule_now(name, user=request.caller.name)
    notice = "The run waits its turn."
    if run:
        notice = "A run is started." if run.instance_id else f"No run was started: {run.reason}."
    return done(request, notice, "/schedule", name=name)


@router.post("/schedule/abort", Role.OPERATOR)
def abort_schedule(request: AppRequest, name: str = "", cancel_runs: Checkbox = False) -> Response:
    request.note("with its runs" if cancel_runs else "", target=name)
    request.engine.abort_schedule(name, cancel_runs=cancel_runs, user=request.caller.name)
    return done(request, "It is aborted. It stays so until somebody starts it again.", "/schedule", name=name)


@router.post("/schedule/delete", Role.OPERATOR)
def delete_schedule(request: AppRequest, name: str = "", revision: Text = "") -> Response:
    request.note(target=name)
    request.engine.delete_schedule(name, user=request.caller.name, if_revision=revision or None)
    return done(request, f"The schedule {name} is deleted.", "/schedules")


def _preview(engine: Engine, form: ScheduleForm, old: Schedule | None) -> dict[str, Any]:
    job = next((each for each in engine.job_definitions() if JOB + each.name == form.target), None)
    try:
        slots, zone = form.upcoming(engine.queries, old)
    except InvalidArgument as error:
        return {"job": job, "slots": [], "zone": "UTC", "problem": str(error)}
    return {"job": job, "slots": slots, "zone": zone, "problem": None}


@cache
def _zones() -> list[str]:
    return ["UTC", *sorted(name for name in available_timezones() if "/" in name and not name.startswith("Etc/"))]
