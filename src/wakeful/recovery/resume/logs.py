"""A resume's log, report and progress, read from what its blocks have stored."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import timedelta
from itertools import islice
from sys import intern

from wakeful.errors import UnknownJob
from wakeful.recovery.resume.plan import Result, all_blocks, plan_of, results_of, unpack_items, unpack_results
from wakeful.recovery.resume.report import JobLog, JobStatus, ResumeReport, ReturnCode, UnusedAnswer, outcome_of
from wakeful.runtime.base.environment import Environment
from wakeful.store.queries.incidents import Criteria
from wakeful.store.queries.resumes import Resumes, StoredResume
from wakeful.store.store import Store
from wakeful.values import check_name

PAGE = 50
MAX_UNUSED = 1_000_000
LOOKUP_BATCH = 2_000


def find(environment: Environment, id: object) -> StoredResume:
    resume = environment.store.resumes.one(check_name(id, "job").strip().lower())
    if resume is None:
        raise UnknownJob(f"there is no job {id!r}")
    return resume


def find_log(environment: Environment, id: object) -> JobLog:
    return log_of(environment, find(environment, id))


def log_of(environment: Environment, resume: StoredResume) -> JobLog:
    plan, totals = plan_of(resume), environment.store.resumes.counts(resume.id)
    ended_at = resume.ended_at or (resume.deadline if environment.now() > resume.deadline else None)
    status = (
        JobStatus.CANCELLED if resume.cancelled_by else JobStatus.TIMED_OUT if totals.unanswered else JobStatus.FINISHED
    )
    counts, unanswered = list(totals.by_code), totals.unanswered
    for code in _late_codes(environment.store.resumes, resume.id) if ended_at and unanswered else ():
        counts[code] += 1
        unanswered -= 1
    counts[ReturnCode.UNKNOWN] += unanswered
    ok, skipped, failed_again, not_sent, pending = counts
    return JobLog(
        id=resume.id,
        status=status if ended_at else JobStatus.RUNNING,
        user=plan.user,
        simulated=plan.simulate,
        parameters=plan.parameters,
        block_size=plan.block_size,
        timeout=timedelta(seconds=plan.timeout),
        started_at=resume.started_at,
        ended_at=ended_at,
        duration=ended_at - resume.started_at if ended_at else None,
        messages_sent=totals.sent,
        messages_received=totals.received,
        selected=plan.selected,
        would_resume=ok if plan.simulate else 0,
        recovered=0 if plan.simulate else ok,
        failed_again=failed_again,
        pending=not_sent + pending,
        skipped=skipped,
        return_code=max((code for code in ReturnCode if counts[code]), default=ReturnCode.OK),
        backlog=resume.backlog,
        cancelled_by=resume.cancelled_by,
        warnings=plan.warnings,
        unanswered=unanswered,
    )


def report_of(environment: Environment, resume: StoredResume) -> ResumeReport:
    resumes, log = environment.store.resumes, log_of(environment, resume)
    report = ResumeReport(resume.id, log.simulated, [])
    report.log = log
    lists = [getattr(report, outcome_of(code, log.simulated)) for code in ReturnCode]
    for result in results_from(resumes, log, 0):
        report.selected.append(result.id)
        report.codes[result.id] = result.code
        lists[result.code].append(result.id)
        if result.reason:
            report.reasons[result.id] = intern(result.reason)
    report.unused = unused_answers(resumes, resume.id)
    return report


def results_from(resumes: Resumes, log: JobLog, position: int) -> Iterator[Result]:
    """One for each selected instance, in their order, from that position on."""
    silence = "status unknown: no answer " + ("within the time limit" if log.ended_at else "yet")
    late = _unused(resumes, log.id) if log.ended_at else {}
    first, passed = divmod(min(position, log.selected), log.block_size)
    for block in all_blocks(resumes, log.id, first):
        results = {result.id: result for result in results_of(block)}
        for item in unpack_items(block.items)[passed if block.number == first else 0 :]:
            if block.refusal:
                yield Result(item.id, ReturnCode.NOT_SENT, block.refusal)
            else:
                yield results.get(item.id) or late.get(item.id) or Result(item.id, ReturnCode.UNKNOWN, silence)


def unused_answers(resumes: Resumes, id: str) -> list[UnusedAnswer]:
    return [UnusedAnswer(each.id, each.code, each.reason) for each in _unused(resumes, id).values()]


def _unused(resumes: Resumes, id: str) -> dict[str, Result]:
    """By instance. A block that was taken up twice answers twice, and the better answer is the later one."""
    found: dict[str, Result] = {}
    after = ""
    while len(found) < MAX_UNUSED and (page := resumes.unused_results(id, after, PAGE)):
        for each in (result for _, data in page for result in unpack_results(data)):
            if each.id not in found or each.code < found[each.id].code:
                found[each.id] = each
        after = page[-1][0]
    return found


def _late_codes(resumes: Resumes, id: str) -> Iterator[ReturnCode]:
    """Of the items that were answered after the resume had ended, which its totals leave out."""
    late = _unused(resumes, id)
    for block in all_blocks(resumes, id) if late else ():
        unanswered = {item.id for item in unpack_items(block.items)} - {result.id for result in results_of(block)}
        yield from (late[each].code for each in unanswered if each in late and not block.refusal)


@dataclass(frozen=True, slots=True)
class Progress:
    """A resume as the console shows it: running for as long as it works."""

    log: JobLog
    is_late: bool
    """It has worked past its time limit."""

    def count(self, outcome: str) -> int:
        """The log counts those with no answer yet as pending, and this leaves them out."""
        return int(getattr(self.log, outcome)) - (self.log.unanswered if outcome == "pending" else 0)


def progress_of(log: JobLog) -> Progress:
    is_late = log.duration is not None and log.duration >= log.timeout and log.status is not JobStatus.FINISHED
    if log.status is JobStatus.TIMED_OUT:
        log = replace(log, status=JobStatus.RUNNING if log.unanswered else JobStatus.FINISHED)
    return Progress(log, is_late)


def count_failing(store: Store, log: JobLog) -> int:
    """How many of its instances have an incident now, themselves or in one that they have called."""
    ids = (item.id for block in all_blocks(store.resumes, log.id) for item in unpack_items(block.items))
    count = 0
    while page := list(islice(ids, LOOKUP_BATCH)):
        own = {ref.instance_id for ref in store.incidents.among(Criteria(), page)}
        count += len(own.union(id for id, _ in store.instances.parked_below(page)))
    return count
