"""`run-job`."""

from typing import TYPE_CHECKING, Any

import click

from wakeful.cli.options.app import open_engine
from wakeful.cli.options.common import Target, with_idempotency_key, with_json, with_target, with_user, with_variables
from wakeful.cli.output.json import emit, summary_document
from wakeful.cli.output.text import Styled, say, table
from wakeful.text import length_text

if TYPE_CHECKING:
    from wakeful._exports import JobDefinition


@click.command("run-job")
@click.argument("job", required=False)
@with_variables
@with_idempotency_key
@with_user
@with_target
@with_json
def run_job(job: str | None, variables: dict[str, Any], target: Target, as_json: bool, **options: str | None) -> None:
    """Start a run of a job, and print its id. With no JOB, list the jobs and their parameters.

    --var gives a parameter. A worker does the run, and `wakeful jobs ID` shows its log.
    """
    with open_engine(target, create=False) as engine:
        definitions = engine.job_definitions() if job is None else []
        instance = None if job is None else engine.instance(engine.run_job(job, variables, **options))
    if as_json:
        emit(summary_document(instance) if instance else definitions)
    elif instance:
        say(instance.id)
    else:
        for definition in definitions:
            _show(definition)


def _show(job: "JobDefinition") -> None:
    say(Styled(job.name, bold=True), f"  {job.description} Runs are kept for {length_text(job.retention)}.")
    table((each.name, each.type, each.default or "required") for each in job.parameters)
