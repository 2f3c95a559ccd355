"""The `wakeful` command.

The modules that define commands import the engine inside their functions, so that `--help` is instant.
"""

import io
import os
import sys

import click

from wakeful.cli.commands import (
    database,
    demo,
    doctor,
    holds,
    instances,
    messages,
    models,
    repairs,
    resumes,
    schedules,
    tasks,
    users,
    worker,
)
from wakeful.cli.commands.resumes import incidents
from wakeful.cli.commands.schedules import run_job
from wakeful.cli.commands.worker import host, serve
from wakeful.cli.output.errors import Commands

__all__ = ["main"]


@click.group("wakeful", cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="wakeful", message="wakeful %(version)s")
@click.pass_context
def main(context: click.Context) -> None:
    """Wakeful runs durable processes: BPMN 2.0, jPDL 3 and flows written in Python.

    To see it at work, try `wakeful demo`.
    """
    if os.environ.get("NO_COLOR"):
        context.color = False
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A name that the terminal's encoding lacks must not cost the whole report.
        sys.stdout.reconfigure(errors="backslashreplace")


for _command in (
    demo.demo,
    models.check,
    models.diagram,
    worker.run,
    models.deploy,
    worker.worker,
    serve,
    host,
    instances.start,
    instances.list_instances,
    instances.show,
    instances.signal,
    instances.cancel,
    messages.publish,
    messages.broadcast,
    messages.messages,
    tasks.tasks,
    tasks.claim,
    tasks.assign,
    tasks.complete,
    incidents,
    resumes.resume,
    resumes.jobs,
    schedules.schedules,
    run_job,
    *holds.COMMANDS,
    *doctor.COMMANDS,
    *repairs.COMMANDS,
    *database.COMMANDS,
    users.users,
    database.db,
):
    main.add_command(_command)
