"""Running actions and handlers, and passing their errors to the model's catches and exception handlers."""

from collections.abc import Callable
from typing import Any, cast

from wakeful.core import calls, faults, mappings, routing, timers, variables
from wakeful.core import operations as op
from wakeful.core.handlers import Context, Handler, StateProxy, as_proxy
from wakeful.core.state import Proxy, Token, WaitKind
from wakeful.core.step import Step, StepAborted
from wakeful.errors import Fault, Misuse
from wakeful.expressions import as_text, evaluate
from wakeful.failure import Failure
from wakeful.model import AnyAction, CancelTimer, CreateTimer, Evaluate, Event, Handle, Notify
from wakeful.values import NULL, decode_value, encode_value, encode_variables


class MissingHandler(Exception):
    """This program lacks the handler, though another may have it."""

    def __init__(self, name: str) -> None:
        self.name = name


class ActionFailed(Exception):
    """Carries an error of user code, which the model may handle, as opposed to an error of routing."""

    def __init__(self, error: BaseException) -> None:
        self.error = error


def run(step: Step, token: Token, operation: op.Run) -> None:
    """An event's or an exception handler's action."""
    rescue = operation.rescue
    may_route = rescue is not None and rescue.may_route
    try:
        chosen = _run_action(step, token, operation, may_route)
    except ActionFailed as failed:
        if _is_caught(step, token, failed, has_left=operation.event in (Event.NODE_LEAVE, Event.TRANSITION)):
            return
        level = rescue.level + 1 if rescue else 0
        failure = Failure.of(failed.error)
        runs = faults.rescue_runs(
            step, failure, operation.element, may_route=may_route, flow=operation.flow, level=level
        )
        if runs is None:
            raise
        while rescue and token.todo and isinstance(token.todo[-1], op.Run) and token.todo[-1].rescue == rescue:
            token.todo.pop()
        token.todo += runs
    else:
        if chosen:
            next(each for each in reversed(token.todo) if isinstance(each, op.AfterRescue)).chosen = chosen


def run_own(step: Step, token: Token, action: AnyAction, event: str, stay: bool) -> None:
    """A node's own action, or a decision's handler, which may choose the way out."""
    _route_by(step, token, stay, lambda: _run_action(step, token, op.Run(action, event, token.node), True))


def after_rescue(step: Step, token: Token, operation: op.AfterRescue) -> None:
    if operation.otherwise == "undelivered" and operation.chosen is None:
        calls.after_undelivered(step, token, operation.failure, operation.tries)
    else:
        step.close_wait(token)
        _go_on(step, token, operation.chosen, operation.otherwise == "stay")


def perform(step: Step, token: Token, operation: op.Perform) -> None:
    """A state proxy that is the node's own action, or that calls again after a fault."""
    try:
        _ask_proxy_for_call(step, token, operation.proxy, "action")
    except ActionFailed as failed:
        _rescue_node(step, token, failed, stay=True)
    else:
        open_proxy_call(step, token)


def open_proxy_call(step: Step, token: Token) -> None:
    proxy = token.proxy
    assert proxy and proxy.request is not None
    calls.open_call(step, token, proxy.service, proxy.request)
    proxy.request = None


def conclude(step: Step, token: Token, operation: op.Conclude) -> None:
    proxy = _require_proxy(step, operation.proxy)

    def hook(ctx: Context) -> object:
        if operation.failure:
            return proxy().on_handle_exception(ctx, operation.failure)
        result = variables.read(step, variables.scopes(step, token), calls.RESULT_DATA)
        return proxy().on_handle_results(ctx, decode_value(result or NULL))

    def choose() -> op.Leave:
        ctx = Context(step, token, token.node, Event.NODE_LEAVE, operation.proxy.config, operation.failure)
        return _handle(step, token, hook, ctx, may_route=True) or op.Leave(operation.transition)

    _route_by(step, token, True, choose)


def _route_by(step: Step, token: Token, stay: bool, choose: Callable[[], op.Leave | None]) -> None:
    try:
        chosen = choose()
    except ActionFailed as failed:
        _rescue_node(step, token, failed, stay)
    else:
        _go_on(step, token, chosen, stay)


def _go_on(step: Step, token: Token, chosen: op.Leave | None, stay: bool) -> None:
    if chosen is None and stay:
        step.open_wait(token, WaitKind.SIGNAL)
    else:
        step.cancel_node_timers(token)
        token.todo.append(chosen or op.Leave())


def _rescue_node(step: Step, token: Token, failed: ActionFailed, stay: bool) -> None:
    if _is_caught(step, token, failed):
        return
    failure = Failure.of(failed.error)
    runs = faults.rescue_runs(step, failure, token.node, may_route=True)
    if runs is None:
        raise failed
    token.todo += (op.AfterRescue("stay" if stay else "leave", failure), *runs)


def _is_caught(step: Step, token: Token, failed: ActionFailed, has_left: bool = False) -> bool:
    error = failed.error
    if not isinstance(error, Fault):
        return False
    return faults.catch(step, token, Failure.of(error), encode_variables(error.variables), has_left)


def _run_action(step: Step, token: Token, operation: op.Run, may_route: bool) -> op.Leave | None:
    action = operation.action
    if not isinstance(action, Handle):
        try:
            _run_built_in(step, token, action, operation.element)
        except Exception as error:
            raise ActionFailed(error) from error
        return None
    if operation.event == Event.NODE_LEAVE and token.proxy and token.proxy.handle.name == action.name:
        return None
    handler = _require(step, action)
    if not as_proxy(handler):
        failure = operation.rescue.failure if operation.rescue else None
        ctx = Context(step, token, operation.element, operation.event, action.config, failure)
        return _handle(step, token, cast(Callable[[Context], object], handler), ctx, may_route=may_route)
    if operation.event == Event.NODE_ENTER:
        _ask_proxy_for_call(step, token, action, operation.event)
    elif operation.event != Event.NODE_LEAVE:
        raise Misuse(f"{action.name!r} is a state proxy, which cannot run on {operation.event}")
    return None


def _run_built_in(
    step: Step, token: Token, action: Evaluate | Notify | CreateTimer | CancelTimer, element: str | None
) -> None:
    match action:
        case Notify(request=request):
            calls.send(step, token, element, request.service, mappings.build_request(step, token, request))
        case Evaluate(expression=expression, result=result):
            value = evaluate(expression, variables.resolver(step, token))
            if result:
                variables.write(step, variables.scopes(step, token), {result: encode_value(value, result)})
        case CreateTimer(timer=timer):
            timers.arm(step, token, timer, stays=True)
        case CancelTimer(name=name):
            step.cancel_timers(token, {armed.number for armed in token.timers if armed.timer.name == name})


def _ask_proxy_for_call(step: Step, token: Token, handle: Handle, event: str) -> None:
    proxy = _require_proxy(step, handle)
    ctx = Context(step, token, token.node, event, handle.config, None)

    def perform_call(ctx: Context) -> None:
        proxy().on_perform_call(ctx)
        if ctx.asked.call and ctx.asked.call[0] == handle.name:
            raise Misuse(f"the state proxy {handle.name!r} cannot call a service of its own name")

    _handle(step, token, perform_call, ctx, must_call=True)
    assert ctx.asked.call
    token.proxy = Proxy(handle, proxy.on_handle_exception is not StateProxy.on_handle_exception, *ctx.asked.call)


def _handle(
    step: Step,
    token: Token,
    function: Callable[[Context], object],
    ctx: Context,
    *,
    may_route: bool = False,
    must_call: bool = False,
) -> op.Leave | None:
    try:
        returned = function(ctx)
    except (StepAborted, KeyboardInterrupt):
        raise
    except BaseException as error:
        raise ActionFailed(error) from error
    asked = ctx.asked
    if must_call != (asked.call is not None):
        raise Misuse("on_perform_call must call ctx.call()" if must_call else "only on_perform_call may ctx.call()")
    if asked.leaves and not may_route:
        raise Misuse(f"an action on {ctx.event} cannot choose a transition")
    chosen = _choice(step, token, returned, ctx) if may_route else None
    for apply in [ctx.locals.prepare(), ctx.variables.prepare()]:
        apply()
    for service, body in asked.notifications:
        calls.send(step, token, ctx.element, service, body)
    return chosen


def _choice(step: Step, token: Token, returned: Any, ctx: Context) -> op.Leave | None:
    """Checked before the handler takes effect, so that a resume asks the mended handler again."""
    if returned is None and not ctx.asked.leaves:
        return None
    named = ctx.asked.transition if returned is None else returned
    if not isinstance(named, str | bool | None):
        raise Misuse(f"a handler returns a transition's name or None, not {type(named).__name__}")
    transition = None if named is None else str.__str__(as_text(named))
    routing.require_way_out(step.graph.nodes[token.node], transition)
    return op.Leave(transition)


def _require(step: Step, handle: Handle) -> Handler:
    handler = step.handlers.get(handle.name)
    if handler is None:
        raise MissingHandler(handle.name)
    return handler


def _require_proxy(step: Step, handle: Handle) -> type[StateProxy]:
    proxy = as_proxy(_require(step, handle))
    if proxy is None:
        raise Misuse(f"{handle.name!r} made a call as a state proxy, and must still be one")
    return proxy
