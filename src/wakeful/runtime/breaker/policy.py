"""When a gate shuts and opens, and how much it lets through. There is no I/O here.

An outage and a batch of bad instances begin alike. What tells them apart is whether a call that has failed can succeed.
So until one has, only the failures of untried calls count against the service.
A call with no answer counts only if no other has had one since it was made.
"""

from copy import deepcopy
from datetime import datetime, timedelta

from wakeful.fingerprint import cause_id
from wakeful.runtime.base.leased_work import Evidence, TryHistory
from wakeful.runtime.breaker.observations import ObservedFailure, Window
from wakeful.settings.sections import MAX_FAILURES, HoldPolicy
from wakeful.store.queries.answers import ANSWERS_KEPT_TO
from wakeful.store.queries.breakers import Breaker, Release, Streak

MAX_CAUSES = 100
MAX_REASON = 300
BURST, MIN_TURN = timedelta(seconds=1), timedelta(milliseconds=50)
"""A release saves up no more than the first, and lets calls go in portions that are worth at least the second."""
MAX_DOUBLINGS = 20


def next_state(
    stored: Breaker | None, service: str, window: Window, now: datetime, policy: HoldPolicy
) -> Breaker | None:
    """The gate as it should be after this news."""
    gate = deepcopy(stored)
    if gate and gate.held_by and gate.state == "held":
        return gate
    if gate:
        gate = _after_successes(gate, window, now, policy)
    for observed in window.failures if policy.enabled else ():
        since = observed.unanswered_since
        if since and window.answered_at and since < window.answered_at + ANSWERS_KEPT_TO:
            continue
        if gate is None and observed.history is TryHistory.UNTRIED:
            gate = Breaker(service, "open", observed.time)
        if gate:
            _after_failure(gate, observed, now, policy)
    if gate and gate.outage.fails_by_answer:
        gate.outage.answered_at = window.answered_at
    return gate


def shut(gate: Breaker, now: datetime, held_by: str | None, reason: str) -> None:
    course = gate.outage
    if gate.state == "open":
        gate.since = now
    gate.state, gate.held_by, gate.reason = "held", held_by, reason
    for cause in course.streak.causes if course.streak else ():
        _add(course.causes, cause, MAX_CAUSES)
    course.changed_at, course.rounds = now, 0
    course.streak = course.release = course.next_probe = None


def begin_release(gate: Breaker, now: datetime, policy: HoldPolicy, is_proven: bool = False) -> None:
    rate = min(policy.release_rate, policy.max_release_rate)
    gate.state, gate.outage.changed_at, gate.outage.next_probe = "releasing", now, None
    gate.outage.release = Release(rate, now, now - max(BURST, _turn(rate)), is_proven=is_proven)


def has_free_retries(gate: Breaker, now: datetime, policy: HoldPolicy) -> bool:
    """Whether a call that fails now keeps its try."""
    return gate.state == "held" and bool(gate.held_by or now - changed_at(gate) < policy.free_probes_for)


def may_resume(release: Release, policy: HoldPolicy) -> bool:
    return release.is_proven or release.failed_again < policy.failures


def relapse(gate: Breaker, policy: HoldPolicy) -> int:
    """Probes that pass before a backlog that fails point to a run of bad instances, which has to be got through."""
    return min(policy.relapse << gate.outage.false_starts, MAX_FAILURES)


def changed_at(gate: Breaker) -> datetime:
    return gate.outage.changed_at or gate.since


def next_turn(gate: Breaker) -> datetime | None:
    """From when on the gate lets a call through. None if only an operator can bring that about."""
    release = gate.outage.release
    return release.paid_until + _turn(release.rate) if release else gate.outage.next_probe


def probe_pause(policy: HoldPolicy, rounds: int) -> timedelta:
    longest = max(policy.max_probe_every, policy.probe_every)
    return min(policy.probe_every * (1 << min(rounds, MAX_DOUBLINGS)), longest)


def plan_probes(gate: Breaker, now: datetime, policy: HoldPolicy) -> None:
    gate.outage.next_probe = now + probe_pause(policy, gate.outage.rounds)
    gate.outage.rounds += 1


def draw(release: Release, room: int, now: datetime, policy: HoldPolicy) -> int:
    """Take what the rate allows by now, as far as there is room."""
    start = max(release.paid_until, now - max(BURST, _turn(release.rate)))
    if release.has_passed and now - release.raised_at >= policy.double_every:
        release.rate, release.raised_at, release.has_passed = min(2 * release.rate, policy.max_release_rate), now, False
    # The addend keeps a whole call from being lost to rounding.
    count = min(room, max(1, int((now - start).total_seconds() * release.rate + 0.001)))
    release.paid_until = start + timedelta(seconds=count / release.rate)
    return count


def _turn(rate: float) -> timedelta:
    return max(MIN_TURN, timedelta(seconds=1 / rate))


def _after_successes(gate: Breaker, window: Window, now: datetime, policy: HoldPolicy) -> Breaker | None:
    course = gate.outage
    needed = Evidence.ANSWERED if course.fails_by_answer else Evidence.TAKEN
    if window.passed >= needed or (course.fails_by_answer and window.answered_at != course.answered_at):
        course.streak = None
        if gate.state == "open":
            return None
        if course.release:
            course.release.has_passed = True
        else:
            # After silence alone no call has failed, so none can be to blame.
            begin_release(gate, now, policy, is_proven=not course.causes)
    if course.release and not course.release.is_proven:
        course.release.is_proven = window.recovered >= needed
        course.release.failed_again = min(course.release.failed_again + window.failed_again, policy.failures)
    return gate


def _after_failure(gate: Breaker, observed: ObservedFailure, now: datetime, policy: HoldPolicy) -> None:
    course = gate.outage
    course.fails_by_answer |= observed.is_by_answer
    if gate.state == "held":
        _add_cause(course.causes, gate, observed)
        return
    release = course.release
    streak = course.streak = course.streak or Streak(observed.time)
    streak.since = min(streak.since, observed.unanswered_since or streak.since)
    enough = relapse(gate, policy) if release else policy.failures
    _add_cause(streak.causes, gate, observed)
    if observed.history is TryHistory.UNTRIED or (
        observed.history is TryHistory.FAILED_IN_OUTAGE and release and release.is_proven
    ):
        _add(streak.instances, observed.instance_id, enough)
    if len(streak.instances) < enough or not (release or observed.time - streak.since >= policy.failing_for):
        return
    if release:
        got_somewhere = release.is_proven and (release.has_passed or release.raised_at > changed_at(gate))
        course.false_starts = 0 if got_somewhere else min(course.false_starts + 1, MAX_DOUBLINGS)
    shut(gate, now, None, f"{enough} instances failed in a row: {observed.failure}"[:MAX_REASON])
    plan_probes(gate, now, policy)


def _add_cause(causes: list[str], gate: Breaker, observed: ObservedFailure) -> None:
    if observed.unanswered_since is None:
        _add(causes, cause_id(gate.service, observed.failure), MAX_CAUSES)


def _add(items: list[str], item: str, most: int) -> None:
    if len(items) < most and item not in items:
        items.append(item)
