"""One instance's state: a tree of tokens with their variables, waits and pending operations."""

from collections.abc import Sequence
from datetime import datetime
from enum import StrEnum
from typing import Literal

import msgspec
from msgspec import Struct, field

from wakeful.core.data.delays import MIN_DELAY, Delays, merge_delays
from wakeful.core.data.operations import Operation
from wakeful.core.data.reply_tokens import tag_for
from wakeful.errors import UnreadableState
from wakeful.model import Handle, Timer
from wakeful.values import Encoded

STATE_FORMAT = 1
ROOT = 0
"""The token that stands for the instance itself. It is at no node, and holds the process variables."""


class Status(StrEnum):
    ACTIVE = "active"
    SUSPENDED = "suspended"
    """Never stored: it is how an active instance reads while it has a parked token."""
    COMPLETED = "completed"
    CANCELLED = "cancelled"


class WaitKind(StrEnum):
    SIGNAL = "signal"
    TASK = "task"
    MESSAGE = "message"
    CALL = "call"
    TIMER = "timer"
    JOIN = "join"
    CHILD = "child"
    """Waits for an instance that it called, or for compensation."""
    BROADCAST = "broadcast"
    CONDITION = "condition"
    EVENT = "event"
    """Waits for the first of several events."""
    HANDLER = "handler"
    """Waits for a worker that has the handler."""
    INCIDENT = "incident"
    """Waits to be resumed."""


class _Record(Struct, array_like=True, omit_defaults=True, gc=False):
    """The order of fields is the stored format: add at the end, with a default."""


class PartRef(_Record):
    """A large value that is stored apart, under the digest of its bytes."""

    digest: str


Slots = dict[str, bytes | PartRef]


class OpenCall(_Record):
    service: str
    parts: list[str]
    """The large values in the request, kept until the last try is over."""
    faulted: bool = False
    """A fault has closed the visit, though nothing has moved the token."""
    overridden: Sequence[str] = ()
    """The node's own variables that were set from outside since."""
    outdated: bool = False
    """The instance has since been migrated to a version that builds the request in another way."""
    position: int | None = None
    """After a migration, that of its node in the version that made the call, which its reply token holds."""
    renewed_at: datetime | None = None
    """When it was last resumed, or taken to be answered later. Its expected time counts from then."""
    failures: Sequence[bytes] = ()
    """Digests of the last `failure` answers, by which a repeat is known."""
    doubted_until: datetime | None = None
    """One has come that may be a repeat. The request is sent again after this, and the next answer counts."""
    is_taken: bool = False
    """Its service has said that it will answer later. Waiting for that is no delay."""
    failed_at: datetime | None = None
    """When it last failed after it had been taken."""
    key_suffix: str = ""
    """That of its request, should that have to be made again."""

    def note_failure(self, now: datetime) -> None:
        if self.is_taken:
            self.is_taken, self.failed_at = False, now

    def signed(self, present: int) -> tuple[int, bytes]:
        """The position and the tag that its reply token holds, given the position of its node today."""
        return present if self.position is None else self.position, tag_for(self.key_suffix)


class Wait(_Record):
    number: int
    kind: WaitKind
    since: datetime
    call: OpenCall | None = None
    child: str | None = None
    """The instance that it called."""

    @property
    def delayed_since(self) -> datetime | None:
        """For a call that no service has taken: it is held, parked, queued or being tried."""
        return (self.call.failed_at or self.since) if self.call and not self.call.is_taken else None


class Stall(_Record):
    """Keeps a token from its next operation."""

    number: int
    since: datetime
    handler: str | None = None
    """The handler that was missing. None means that the operation failed and has an incident."""


class ArmedTimer(_Record):
    number: int
    timer: Timer
    due: datetime
    stays: bool = False
    """It goes with the token from node to node."""
    interval: str | None = None
    repeats: int | None = None
    """Firings left after this one, if it has an interval. None is without end."""
    held: bool = False
    """It fell due while its token was blocked on the way out of a node, and has no work until that goes on."""
    task: int = 0
    """The task that it belongs to."""
    end: datetime | None = None
    origin: str | None = None
    """The moment that its slots are counted from, with its zone. By default that is `due`."""


class Subscription(_Record):
    number: int
    position: int
    """Among the triggers of its token's node."""
    kind: str
    name: str = ""
    key: str | None = None
    listed: bool = False
    """It has a row by which senders find it. A message's gets one when no buffered message is left for it."""


class Actors(_Record):
    assignee: str | None = None
    users: list[str] = field(default_factory=list)
    groups: list[str] = field(default_factory=list)


class OpenTask(_Record):
    number: int
    node: str
    position: int
    """Among the tasks of that node."""
    since: datetime
    name: str
    actors: Actors
    description: str | None = None
    due: datetime | None = None
    follow_up: datetime | None = None
    priority: int | str | None = None
    form: str | None = None
    form_values: Encoded = field(default_factory=dict)
    variables: Slots = field(default_factory=dict)
    phase: Literal["new", "open", "ended"] = "new"
    """It is kept before and after it is open, for its listeners."""
    left_by: int = ROOT
    """The token that has left it behind."""


class Done(_Record):
    """A completed activity that may have to be compensated."""

    node: str
    variables: Encoded
    inner: "list[Done]"


class Looping(_Record):
    """How far a loop is. Its items and results are on the shelf."""

    total: int
    base: int = 0
    """In a parallel loop, run n has the token `base + n`, which is not listed in `children`."""
    started: int = 0
    completed: int = 0
    live: int = 0
    shown: str = ""
    """The digest of the output as the runs were last shown it."""
    unshown: tuple[int, ...] = ()
    """The first of the runs that have given a result since."""


class Proxy(_Record):
    """The state proxy that acts for a token at its present node."""

    handle: Handle
    handles_errors: bool
    service: str
    request: Encoded | None
    """Held from `on_perform_call` until the call is opened."""


class Update(_Record):
    """What a token knows of a variable that isolated runs update together."""

    value: bytes | PartRef | None
    """Among its own variables, as the last update left it."""
    is_copy: bool
    """That value stands in for a shared variable."""
    total: bytes | PartRef | None = None
    """The value with the updates of the runs below it that have not ended."""


class TimedOutWait(_Record):
    """A wait that a timer has ended. If its token comes back, as after a reminder, the next one continues it."""

    timer_node: str
    """The node that has the timer: the wait's own, or one around it."""
    element: str
    since: datetime
    due: datetime | None
    """Of its task."""
    is_back: bool = False


class Token(_Record):
    id: int
    parent: int
    node: str
    name: str = ""
    children: list[int] = field(default_factory=list)
    todo: list[Operation] = field(default_factory=list)
    """A stack: the last is next."""
    variables: Slots = field(default_factory=dict)
    node_variables: Slots = field(default_factory=dict)
    wait: Wait | None = None
    stall: Stall | None = None
    timers: list[ArmedTimer] = field(default_factory=list)
    proxy: Proxy | None = None
    nodes_since_wait: int = 0
    """Nodes entered since an input last moved it."""
    reserved_number: int = 0
    """The number for whatever its next operation opens, so that a resume can follow the outcome."""
    forked: bool = False
    """Its children meet at a Join."""
    item: int = -1
    """Which run of its parent's loop it is."""
    paged: bool = False
    loop: Looping | None = None
    subscriptions: list[Subscription] = field(default_factory=list)
    tasks: list[OpenTask] = field(default_factory=list)
    """The root's are those that their tokens have left behind."""
    done: list[Done] = field(default_factory=list)
    """In its scope, oldest first."""
    updates: dict[str, Update] | None = None
    timeouts: Sequence[TimedOutWait] = ()

    @property
    def has_children(self) -> bool:
        return bool(self.children or (self.loop and self.loop.live))


class Catchable(_Record):
    kind: str
    code: str | None
    interrupting: bool


class Caller(_Record):
    """The wait of the instance that called this one."""

    instance_id: str
    wait: int
    wants_variables: bool
    catches: list[Catchable]
    """What it and its own callers catch, nearest first. While they wait, only a migration changes that."""
    listeners: list[str] = field(default_factory=list)
    """Those of them whose models listen for a BPMN signal."""
    called_since: datetime | None = None
    """When it was first called, if a timer has ended the earlier calls."""


class Sender(_Record):
    """Where the sender of a message wants its answer."""

    correlation_id: str
    reply_to: str | None
    fault_to: str | None


class EndNotification(_Record):
    """The message that tells of an instance's end."""

    name: str
    key: str | None


class Repairs(_Record):
    """Which visits are older than a repair. Each is dated by the instance's `serial`."""

    edits: dict[str, int] = field(default_factory=dict)
    """By name, when a variable was last changed from outside."""
    versions: list[tuple[int, int]] = field(default_factory=list)
    """When each migration was, and the version that it left."""


class State(_Record):
    format: int
    secret: bytes
    """Signs this instance's reply tokens."""
    tokens: dict[int, Token]
    """Those on the shelf can be looked up here too, but are not listed."""
    status: Status = Status.ACTIVE
    serial: int = 0
    """Tokens, waits, timers, work and incidents all draw their numbers from it."""
    agenda: list[int] = field(default_factory=list)
    """Tokens with operations to do. A stack, so that a run goes depth first."""
    continuation: int = 0
    """The work that will take up the agenda after a yield."""
    abandoned: bytearray = field(default_factory=bytearray)
    """Bit n is set if visit n ended with no answer, which tells `stale` from `duplicate`."""
    parts: list[str] = field(default_factory=list)
    held_at_start: bool = False
    originator: Sender | None = None
    """Who started the instance by a message."""
    caller: Caller | None = None
    depth: int = 0
    """How many instances lie above it, each of which has called the next, or started it without waiting first."""
    has_waited: bool = False
    """For something outside, itself or in an instance that it called."""
    watchers: dict[int, tuple[int, list[str] | None]] = field(default_factory=dict)
    """By subscription, outermost first: the token, and the variables whose change matters. None is all."""
    new_subscriptions: dict[str, list[tuple[int, int]]] = field(default_factory=dict)
    """By key, the token and number of each subscription that has yet to look among the buffered messages."""
    swimlanes: dict[str, Actors] = field(default_factory=dict)
    pages: dict[str, bytes | None] = field(default_factory=dict)
    """The shelf's, by name. None stands for one that is stored apart."""
    paged_waits: dict[int, list[str]] = field(default_factory=dict)
    """For each page of the shelf's index, the elements at which its waits are."""
    paged: int = 0
    """How many tokens are on the shelf."""
    paged_listeners: int = 0
    """And how many subscriptions to signals."""
    ended_tokens: dict[int, Token] = field(default_factory=dict)
    """Tokens that were ended, kept for their variables until the root has acted on their behalf."""
    automatic_resumes: dict[str, int] = field(default_factory=dict)
    """By element, since a token last left it or a person resumed it."""
    repairs: Repairs | None = None
    previous_id: str | None = None
    next_id: str | None = None
    """The runs before and after it, by re-invoking."""
    on_end: EndNotification | None = None
    is_uncounted: bool = False
    """A caller's transaction has created it, and has left the counts to its first step."""
    trace: str | None = None
    """The trace context in which it was started."""
    delays: Delays = ()
    """When it was parked or a call was held up. Also those of its callers, its earlier runs and what it has called."""
    relays: int = 0
    """Until its tokens rest: how many signals, each thrown because of the one before, have led to what it does."""
    holds_key: bool = False
    """A message has started it, and no other with its key starts its process until it has ended."""
    resumed_at: datetime | None = None
    """When it was last resumed automatically."""
    later_on_end: tuple[EndNotification, ...] = ()
    """Of those who would have started this singleton, and found it running."""

    def places(self) -> tuple[str, ...]:
        """The elements at which it has tokens, with the empty text for the process itself. An ended one has none."""
        if self.status is not Status.ACTIVE:
            return ()
        here = tuple([token.node for token in self.tokens.values()])
        return here + tuple(set().union(*self.paged_waits.values())) if self.paged else here

    def present_delays(self, now: datetime) -> Delays:
        """With the one that has not ended yet."""
        rests = (
            each.stall.since if each.stall else each.wait and each.wait.delayed_since for each in self.tokens.values()
        )
        since = min((each for each in rests if each), default=now)
        return merge_delays(self.delays, [(since, now)], now) if now - since >= MIN_DELAY else self.delays

    def repair_log(self) -> Repairs:
        self.repairs = self.repairs or Repairs()
        return self.repairs

    def was_repaired_since(self, visit: int) -> bool:
        repairs = self.repairs or Repairs()
        return any(visit <= serial for serial in (*repairs.edits.values(), *(each for each, _ in repairs.versions)))

    def former_version(self, visit: int) -> int | None:
        """The version in which that visit began, unless it is the present one."""
        return next((left for serial, left in self.repairs.versions if visit <= serial), None) if self.repairs else None

    def abandon(self, visit: int) -> None:
        place, bit = divmod(visit, 8)
        self.abandoned += bytes(max(0, place + 1 - len(self.abandoned)))
        self.abandoned[place] |= 1 << bit

    def was_abandoned(self, visit: int) -> bool:
        place, bit = divmod(visit, 8)
        return place < len(self.abandoned) and bool(self.abandoned[place] >> bit & 1)


def wait_id(instance_id: str, number: int) -> str:
    """The public id of a wait, a task, an incident or a token."""
    return f"{instance_id}-{number}"


def new_state(secret: bytes) -> State:
    return State(STATE_FORMAT, secret, {ROOT: Token(ROOT, ROOT, "")})


UNDECODABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError, TypeError)
"""What msgspec raises for damaged data. SQLite lets any column hold text or a number."""

encode_state = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(State).decode


def decode_state(data: bytes) -> State:
    try:
        state = _decode(data)
    except UNDECODABLE as error:
        raise UnreadableState(f"the instance's stored state cannot be read: {error}") from error
    if ROOT not in state.tokens:
        raise UnreadableState("the instance's stored state has no root token")
    if state.format > STATE_FORMAT:
        raise UnreadableState(f"the instance's state has format {state.format}, which needs a newer Wakeful")
    return state
