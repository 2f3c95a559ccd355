"""The checks that read instances, a page at a time: waits that are overdue, and tokens that are stranded."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime

from wakeful.core.data.tokens import Wait
from wakeful.core.repair.locate import require_sound
from wakeful.errors import UnreadableState
from wakeful.recovery.watchdog import why
from wakeful.recovery.watchdog.findings import Arrival, Diagnosis, Problem, ProblemKind
from wakeful.recovery.watchdog.restore import Mend
from wakeful.recovery.watchdog.stranded import Gap, Lack, find_gaps
from wakeful.recovery.watchdog.wait_status import Outlook, Rest, Subject, WaitState
from wakeful.runtime.group_commit import Stepper
from wakeful.runtime.step.submission import Submission
from wakeful.store.base.records import Head
from wakeful.store.interface import Store, is_outage
from wakeful.text import moment_text

PAGE = 200


@dataclass(slots=True)
class Sweep:
    store: Store
    stepper: Stepper
    outlook: Outlook
    diagnosis: Diagnosis
    repairer: str | None
    """Who is recorded as having repaired. None only reads."""
    before_repair: Callable[[list[Head]], object] = lambda heads: None
    on_unanswered: Callable[[str, Wait], object] | None = None
    """Told of each overdue call that its service has taken."""

    def run(self, after: str, goal: str, budget: float, is_stopping: Callable[[], bool]) -> str:
        """Examine about `budget` tokens. Gives the id to go on after, or the empty text if there are no more."""
        while page := self.store.watch.live(after, goal, PAGE):
            for ids in _portions(page, budget):
                if after and (budget <= 0 or is_stopping()):
                    return after
                budget -= self._examine(ids)
                after = ids[-1]
        return ""

    def _examine(self, ids: list[str]) -> int:
        subjects = []
        for picture in self.store.watch.pictures(ids):
            try:
                if picture.head.ended_at is None:
                    self.diagnosis.examined += 1
                    subject = Subject(picture)
                    require_sound(subject.state, self.outlook.graph(subject.head.process, subject.head.version))
                    subjects.append(subject)
            except UnreadableState as error:
                self._note(_unreadable(picture.head, error))
        gaps = find_gaps(self.store, subjects)
        mendable = {id for id, found in gaps.items() if any(gap.lack.can_be_mended for gap in found)}
        mends = self._mend([subject.head for subject in subjects if subject.head.id in mendable])
        for subject in subjects:
            own = gaps.get(subject.head.id, [])
            try:
                self._report(subject, own, mends.get(subject.head.id))
            except UnreadableState as error:
                self._note(_unreadable(subject.head, error))
        return max(len(ids), sum(len(subject.tokens) - 1 for subject in subjects))

    def _mend(self, heads: list[Head]) -> dict[str, Submission]:
        mends = {head.id: Submission(Mend(self.repairer), head.id) for head in heads} if self.repairer else {}
        if mends:
            self.before_repair(heads)
            self.stepper.execute(list(mends.values()))
        for mend in mends.values():
            if is_outage(mend.error):
                raise mend.error
        return mends

    def _report(self, subject: Subject, gaps: list[Gap], mend: Submission | None) -> None:
        stranded = {gap.token.id for gap in gaps}
        if mend and not mend.error:
            # What it did not find again was never lost, or has been put right meanwhile.
            gaps = [gap for gap in gaps if not gap.lack.can_be_mended]
            for gap in mend.result:
                self._note(repaired(subject.head.id, subject.element(gap.token), gap.lack, gap.since))
        for gap in gaps:
            self._note(_stranded(subject, gap, mend.error if mend else None))
        for rest in self.outlook.rests(subject):
            if rest.is_overdue and rest.state is not WaitState.UNSERVED and rest.token.id not in stranded:
                self._note(_overdue(subject, rest), rest.expected_by)
                # Calls that have timed out were counted against their service then.
                is_silent = rest.service and rest.state is WaitState.WAITING and not rest.is_repeated
                if self.on_unanswered and is_silent and rest.token.wait:
                    self.on_unanswered(subject.head.id, rest.token.wait)

    def _note(self, problem: Problem, arose_at: datetime | None = None) -> None:
        assert problem.instance_id
        self.diagnosis.note(problem, arrival=Arrival(arose_at, problem.instance_id))


def _portions(page: list[tuple[str, bool]], most: float) -> Iterator[list[str]]:
    """A large instance goes alone, so that no more than one is in memory."""
    small: list[str] = []
    for id, is_large in page:
        if small and (is_large or len(small) >= most):
            yield small
            small = []
        if is_large:
            yield [id]
        else:
            small.append(id)
    if small:
        yield small


def _overdue(subject: Subject, rest: Rest) -> Problem:
    assert rest.expected_by
    since, expected_by = moment_text(rest.since), moment_text(rest.expected_by)
    process, element = subject.head.process, subject.element(rest.token)
    return Problem(
        ProblemKind.OVERDUE,
        f"overdue:service:{rest.service}" if rest.service else f"overdue:{process}/{element}",
        f"Answers of the service {rest.service} are overdue"
        if rest.service
        else f"Waits at {element} in {process} are overdue",
        f"waits for {why.awaited(rest)} since {since}, which was expected by {expected_by}",
        "`wakeful why ID` says what would move each. If such waits are normal, set a longer time under [watchdog].",
        rest.since,
        subject.head.id,
        element,
        rest.service,
    )


def _stranded(subject: Subject, gap: Gap, failure: BaseException | None) -> Problem:
    element, process = subject.element(gap.token), subject.head.process
    has_failed = failure is not None and gap.lack.can_be_mended
    return Problem(
        ProblemKind.STRANDED,
        f"stranded:{gap.lack.name.lower()}:{process}" + ("" if gap.lack.can_be_mended else f"/{element}"),
        f"Tokens of {process} are stranded: {gap.lack.value}",
        f"nothing could wake it: {gap.lack.value}" + (f"; the repair failed: {failure}" if has_failed else ""),
        why.how_to_mend(gap.lack),
        gap.since,
        subject.head.id,
        element,
    )


def repaired(id: str, element: str | None, lack: Lack, since: datetime | None = None) -> Problem:
    return Problem(
        ProblemKind.REPAIRED,
        "repaired:tokens",
        "Stranded tokens were repaired",
        f"was stranded ({lack.value}), and is repaired",
        "Find out what removed the rows, such as a partial restore or a DELETE by hand.",
        since,
        id,
        element,
    )


def _unreadable(head: Head, error: UnreadableState) -> Problem:
    return Problem(
        ProblemKind.UNREADABLE,
        f"unreadable:{head.process}",
        f"Instances of {head.process} cannot be read",
        str(error),
        why.FOR_DAMAGE,
        instance_id=head.id,
    )
