"""The Engine's causes, resumes and jobs."""

from collections.abc import Iterable
from datetime import timedelta

from wakeful.engine.base import EngineBase
from wakeful.errors import InvalidArgument
from wakeful.recovery.report import ResumeReport
from wakeful.recovery.resume import OnProgress, ResumeJob
from wakeful.recovery.selection import select
from wakeful.runtime.arguments import Span, seconds
from wakeful.store.connections import callers_loop


class Resuming(EngineBase):
    def resume(
        self,
        ids: str | Iterable[str] | None = None,
        *,
        simulate: bool = True,
        job: str | None = None,
        timeout: Span = timedelta(minutes=10),
        on_progress: OnProgress | None = None,
    ) -> ResumeReport:
        """Continue instances that have incidents, in place and with fresh tries. By default, only say what it would do.

        With no ids it takes all; `job` takes those of an earlier preview. `on_progress` gets (done, selected).
        """
        limit = seconds(timeout, "timeout")
        if not isinstance(simulate, bool):
            raise InvalidArgument(f"simulate must be True or False, not {simulate!r:.80}")
        self._host.stepper.refuse_inside_step()
        resume = ResumeJob(
            self._environment, self._host, select(self._environment.store, ids, job), simulate, on_progress
        )
        if simulate:
            resume.simulate()
        else:
            resume.run(limit, callers_loop.get())
        return resume.report
