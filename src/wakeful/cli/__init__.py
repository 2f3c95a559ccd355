"""The `wakeful` command.

The modules that define commands import the engine inside their functions, so that `--help` is instant.
"""

import io
import os
import sys

import click

from wakeful.cli.commands import (
    check,
    db,
    demo,
    deploy,
    diagram,
    doctor,
    holds,
    host,
    incidents,
    instances,
    messages,
    purge,
    repairs,
    resumes,
    run_job,
    schedules,
    serve,
    tasks,
    users,
    worker,
)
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
    check.check,
    diagram.diagram,
    worker.run,
    deploy.deploy,
    worker.worker,
    serve.serve,
    host.host,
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
    incidents.incidents,
    resumes.resume,
    resumes.jobs,
    schedules.schedules,
    run_job.run_job,
    *holds.COMMANDS,
    *doctor.COMMANDS,
    *repairs.COMMANDS,
    *purge.COMMANDS,
    users.users,
    db.db,
):
    main.add_command(_command)
