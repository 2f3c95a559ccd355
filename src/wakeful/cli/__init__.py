"""The `wakeful` command.

The modules that define commands import the engine inside their functions, so that `--help` is instant.
"""

import io
import os
import sys

import click

from wakeful.cli.commands import (
    admin,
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


# In the order in which `--help` lists them.
main.add_command(demo.demo)
for _module in (models, worker, instances, messages, tasks, resumes, schedules, holds, doctor, repairs):
    for _command in _module.COMMANDS:
        main.add_command(_command)
for _command in (admin.purge, admin.users, admin.db):
    main.add_command(_command)
