"""Schedules: their list, their runs, their form and their buttons."""

from functools import cache
from typing import Annotated, Any
from zoneinfo import available_timezones

from fastapi import Form, Query, Request, Response

from wakeful.access import Role
from wakeful.engine import Engine
from wakeful.errors import InvalidArgument
from wakeful.reserved_names import JOB, is_users
from wakeful.schedules.validation import BOUNDS
from wakeful.schedules.views import Schedule
from wakeful.server.audit import changes_text, note, schedule_or_none
from wakeful.server.auth import Caller, TheEngine, auth_router, needs
from wakeful.server.console.fields import Text, Tick, shown
from wakeful.server.console.rendering import done, render
from wakeful.server.console.schedule_form import ScheduleForm

router = auth_router()

PAGE, MAX_RUNS, MAX_LINES = 50, 50, 1_000


@router.get("/schedules")
@needs(Role.VIEWER)
def schedules_page(request: Request, engine: TheEngine, cursor: str | None = None) -> Response:
    page = engine.queries.schedules().page(cursor, PAGE)
    listed = [(each, engine.schedule_runs(each.name, 10)) for each in page.items]
    return render(request, "schedules.html", schedules=listed, following=page.next)


@router.get("/schedule")
@needs(Role.VIEWER)
def schedule_page(request: Request, engine: TheEngine, caller: Caller, name: str = "") -> Response:
    schedule, runs = engine.find_schedule(name), engine.schedule_runs(name, MAX_RUNS)
    variables = shown(caller.view_of(schedule.variables))
    return render(request, "schedule.html", schedule=schedule, runs=runs, variables=variables)


@router.get("/job-runs/{id}")
@needs(Role.VIEWER)
def job_run_page(request: Request, engine: TheEngine, caller: Caller, id: str) -> Response:
    run = engine.run_log(id)
    values = {name: shown(caller.view_of(getattr(run, name))) for name in ("parameters", "result")}
    return render(request, "job_run.html", 200, run=run, max_lines=MAX_LINES, **values)


@router.get("/schedule/edit")
@needs(Role.OPERATOR)
def schedule_form(request: Request, engine: TheEngine, name: str = "", target: str = "") -> Response:
    old, now = engine.find_schedule(name) if name else None, engine.queries.now()
    form = ScheduleForm.of(old, now) if old else ScheduleForm.new(now, target=target)
    processes = [each for each in engine.queries.process_names() if is_users(each)]
    context = {"form": form, "old": old, "processes": processes, "jobs": engine.job_definitions(), "zones": _zones()}
    return render(request, "schedule_form.html", 200, **context | _preview(engine, form, old))


@router.get("/schedule/preview")
@needs(Role.OPERATOR)
def schedule_preview(request: Request, engine: TheEngine, form: Annotated[ScheduleForm, Query()]) -> Response:
    old = schedule_or_none(engine, form.name) if form.revision else None
    return render(request, "schedule_preview.html", 200, form=form, **_preview(engine, form, old))


@router.post("/schedules")
@needs(Role.OPERATOR)
def create_schedule(
    request: Request, engine: TheEngine, caller: Caller, form: Annotated[ScheduleForm, Form()]
) -> Response:
    note(request, target=(name := form.needed("name")))
    if schedule_or_none(engine, name):
        raise InvalidArgument(f"there is a schedule {name!r} already")
    given: dict[str, Any] = form.times(None) | form.rules(None) | {"anchor": form.opened_at or None}
    new = engine.schedule(name, form.needed("target"), user=caller.name, if_revision="", **given)
    note(request, detail=changes_text(None, new))
    return done(request, "The schedule is created.", "/schedule", name=name)


@router.post("/schedule/edit")
@needs(Role.OPERATOR)
def change_schedule(
    request: Request, engine: TheEngine, caller: Caller, form: Annotated[ScheduleForm, Form()]
) -> Response:
    note(request, target=form.name)
    old = engine.find_schedule(form.name)
    if not form.revision:
        raise InvalidArgument("the form does not say which revision of the schedule it has shown; load it again")
    given = form.times(old)
    given |= {"if_revision": form.revision, "anchor": form.opened_at or None, "user": caller.name}
    if old.start_event:
        new = engine.reschedule(old.name, clear=[name for name in BOUNDS if given[name] is None], **given)
    else:
        new = engine.schedule(old.name, form.needed("target"), run_as=old.user, **given, **form.rules(old))
    note(request, detail=changes_text(old, new))
    return done(request, "The schedule is saved.", "/schedule", name=old.name)


@router.post("/schedule/pause")
@needs(Role.OPERATOR)
def pause_schedule(request: Request, engine: TheEngine, caller: Caller, name: str = "") -> Response:
    note(request, target=name)
    engine.pause_schedule(name, user=caller.name)
    return done(request, "It is paused. The slots that pass meanwhile are skipped.", "/schedule", name=name)


@router.post("/schedule/unpause")
@needs(Role.OPERATOR)
def unpause_schedule(request: Request, engine: TheEngine, caller: Caller, name: str = "") -> Response:
    note(request, target=name)
    engine.unpause_schedule(name, user=caller.name)
    return done(request, "It runs again.", "/schedule", name=name)


@router.post("/schedule/run")
@needs(Role.OPERATOR)
def run_schedule_now(request: Request, engine: TheEngine, caller: Caller, name: str = "") -> Response:
    note(request, target=name)
    run = engine.run_schedule_now(name, user=caller.name)
    notice = (
        "The run waits its turn."
        if run is None
        else "A run is started."
        if run.instance_id
        else f"No run was started: {run.reason}."
    )
    return done(request, notice, "/schedule", name=name)


@router.post("/schedule/abort")
@needs(Role.OPERATOR)
def abort_schedule(
    request: Request, engine: TheEngine, caller: Caller, name: str = "", cancel_runs: Tick = False
) -> Response:
    note(request, target=name, detail="with its runs" if cancel_runs else "")
    engine.abort_schedule(name, cancel_runs=cancel_runs, user=caller.name)
    return done(request, "It is aborted. It stays so until somebody starts it again.", "/schedule", name=name)


@router.post("/schedule/delete")
@needs(Role.OPERATOR)
def delete_schedule(
    request: Request, engine: TheEngine, caller: Caller, name: str = "", revision: Text = ""
) -> Response:
    note(request, target=name)
    engine.delete_schedule(name, user=caller.name, if_revision=revision or None)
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
