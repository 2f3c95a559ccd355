"""Listening for messages, BPMN signals and conditions."""

from wakeful.core import evaluation, guards, letters, mappings, variables
from wakeful.core import operations as op
from wakeful.core.effects import BROADCASTS, Message
from wakeful.core.state import Subscription, Token
from wakeful.core.step import Step
from wakeful.errors import ExpressionError
from wakeful.expressions import holds
from wakeful.model import Broadcast, Trigger
from wakeful.values import Encoded


def subscribe(step: Step, token: Token, operation: op.Subscribe) -> None:
    trigger = step.graph.owner(token.node).triggers[operation.position]
    name, key = "", None
    if trigger.kind != "condition":
        resolve = evaluation.resolver(step, token)
        name = evaluation.name_of(trigger.expression, resolve, "the name of a message or a signal")
        if trigger.kind == "message":
            key = evaluation.name_of(trigger.key, resolve, "a correlation key") if trigger.key else step.key
    subscription = Subscription(step.next_number(), operation.position, trigger.kind, name, key)
    if trigger.kind == "message":
        step.state.unheard.setdefault(key or "", []).append((token.id, subscription.number))
    elif trigger.kind == "broadcast":
        _list(step, subscription, BROADCASTS)
    else:
        if all(each.kind != "condition" for each in token.subscriptions):
            step.state.watchers.append(token.id)
        token.todo.append(op.Watch(subscription.number, token.laps))
    token.subscriptions.append(subscription)


def _list(step: Step, subscription: Subscription, mailbox: str) -> None:
    subscription.listed = True
    step.effects.subscriptions[subscription.number] = (mailbox, subscription.name)


def numbered(token: Token | None, number: int) -> Subscription | None:
    return next((each for each in token.subscriptions if each.number == number), None) if token else None


def fire(step: Step, token: Token, subscription: Subscription, values: Encoded, laps: int = 0) -> None:
    trigger = _trigger(step, token, subscription)
    detail = {"name": subscription.name} if subscription.name else None
    step.effects.record(subscription.kind, trigger.boundary or token.node, detail)
    if trigger.boundary:
        guards.trip(step, token, trigger.boundary, trigger.interrupting, values, laps)
        return
    step.interrupt(token, keep_conditions=subscription.kind != "condition")
    variables.write(step, variables.for_results(step, token), values)
    token.todo.append(op.Leave())
    token.laps = laps
    step.state.agenda.append(token.id)


def _trigger(step: Step, token: Token, subscription: Subscription) -> Trigger:
    return step.graph.owner(token.node).triggers[subscription.position]


def collect_message(step: Step) -> None:
    """For one key, deliver the oldest buffered message that a new subscription wants, or list them all.

    This waits until the tokens rest, so that each choice among messages is known, and the oldest wins it.
    """
    mailbox, entries = next(iter(step.state.unheard.items()))
    tokens = ((step.find(id), number) for id, number in entries)
    waiting = [(token, found) for token, number in tokens if token and (found := numbered(token, number))]
    message = step.world.take_message(mailbox, {each.name for _, each in waiting}) if waiting else None
    if message is None:
        del step.state.unheard[mailbox]
        for _, subscription in waiting:
            _list(step, subscription, mailbox)
        return
    step.effects.consumed.append(message)
    step.state.unheard[mailbox] = [(token.id, each.number) for token, each in waiting]
    token, subscription = next(pair for pair in waiting if pair[1].name == message.name)
    fire(step, token, subscription, message.values)


def broadcast(step: Step, token: Token, behaviour: Broadcast) -> None:
    name = evaluation.name_of(behaviour.name, evaluation.resolver(step, token), "a signal's name")
    values = mappings.hand_over(step, token, behaviour.variables)
    step.require_room(1)
    # Those that this step has just written to may be about to listen. Callers must hear it before this instance ends.
    callers = step.state.caller.listeners if step.state.caller else ()
    written_to = list(dict.fromkeys((*(id for id, _ in step.effects.letters), *callers)))
    step.effects.letters += ((id, letters.Broadcast(name, values)) for id in written_to)
    step.effects.posted.append(Message(BROADCASTS, name, values, step.now, served=[step.instance_id, *written_to]))
    token.todo.append(op.Leave())
    hear_broadcast(step, name, values, token.laps)


def hear_broadcast(step: Step, name: str, values: Encoded, laps: int = 0) -> None:
    if not step.graph.hears_broadcasts:
        return
    tokens = [*step.state.tokens.values(), *(step.shelf.everything() if step.state.shelved else ())]
    listening = [
        (token, each)
        for token in tokens
        for each in token.subscriptions
        if (each.kind, each.name) == ("broadcast", name)
    ]
    for token, subscription in sorted(listening, key=lambda pair: pair[1].number):
        # An earlier one may have interrupted it.
        if subscription in token.subscriptions:
            fire(step, token, subscription, values, laps)


def notice(step: Step, changes: list[tuple[int, str, str]], laps: int) -> None:
    """Have the conditions tested that can see one of these changes, the outermost first, once for each."""
    for watcher in reversed(step.state.watchers):
        token = step.state.tokens[watcher]
        in_view = {id(scope) for scope in variables.scopes(step, token)}
        seen = [(name, change) for scope, name, change in changes if scope in in_view]
        pending = {operation.number for operation in token.todo if isinstance(operation, op.Watch)}
        for subscription in reversed(token.subscriptions):
            trigger = _trigger(step, token, subscription)
            if subscription.number not in pending and (times := sum(_wakes(trigger, *each) for each in seen)):
                token.todo += [op.Watch(subscription.number, laps)] * (1 if trigger.interrupting else times)
                step.state.agenda.append(token.id)


def _wakes(trigger: Trigger, name: str, change: str) -> bool:
    is_wanted = trigger.variable in (None, name) and (not trigger.changes or change in trigger.changes)
    return trigger.kind == "condition" and is_wanted


def watch(step: Step, token: Token, operation: op.Watch) -> None:
    subscription = numbered(token, operation.number)
    if subscription and is_met(step, token, _trigger(step, token, subscription)):
        step.require_room(1)
        fire(step, token, subscription, {}, operation.laps)


def is_met(step: Step, token: Token, trigger: Trigger) -> bool:
    """A condition that needs a variable which is not set yet is not met."""
    unknown: list[str] = []
    try:
        return holds(trigger.expression, evaluation.noting(unknown, evaluation.resolver(step, token)))
    except ExpressionError:
        if unknown:
            return False
        raise
