"""Totals that the isolated runs of a loop keep together.

An update reads a variable and writes it back. A run does so on its own copy, and the copy of the last run to end would
lack the updates of the others. So each update is also done on a total, which is kept beside the shared variable and
takes its place when a run ends. A run that holds another loop keeps such totals for the runs of that one.
"""

from collections.abc import Callable, Iterator
from typing import Any

from wakeful.core.data.tokens import ROOT, ConditionUse, Slots, Token, Update
from wakeful.core.kernel import variables
from wakeful.core.kernel.step import Step
from wakeful.errors import Misuse
from wakeful.expressions import Expression, Resolver, evaluate
from wakeful.model import LoopCondition
from wakeful.values import Encoded, decode_value, encode_value

Redo = Callable[[Slots], Encoded]
"""Does the update again with these in place of the variables, changes nothing, and gives what it would write."""


def prepare(step: Step, token: Token, updated: Encoded, redo: Redo) -> Callable[[], None]:
    """Call before `updated` is written, as this may fail. Call the function that it gives afterwards."""
    holders = {name: list(_holders(step, token, name)) for name in updated}
    before: dict[int, dict[str, bytes | None]] = {}
    for name, found in holders.items():
        for holder in found:
            if (update := _update_of(holder, name)) and update.total:
                before.setdefault(holder.id, {})[name] = variables.load(step, update.total)
            elif holder is not found[0]:
                before.setdefault(holder.id, {})[name] = variables.read(step, variables.scopes(step, holder), name)
    after = {id: _applied(step, token, totals, updated, redo) for id, totals in before.items()}

    def apply() -> None:
        for name, found in holders.items():
            for holder in found:
                total, is_copy = after.get(holder.id, {}).get(name), holder is not found[-1]
                if total or is_copy:
                    update = Update(holder.variables.get(name), is_copy, total and variables.to_slot(step, total))
                    holder.updates = (holder.updates or {}) | {name: update}

    return apply


def assign(
    step: Step,
    token: Token,
    name: str,
    expression: Expression,
    resolve: Resolver,
    conditions: tuple[LoopCondition, ...],
) -> None:
    """Set a variable, which is an update if the expression reads it."""
    read: set[str] = set()

    def compute(values: Slots) -> Encoded:
        def note(each: str) -> Any:
            read.add(each)
            return decode_value(variables.load(step, values[each])) if each in values else resolve(each)

        return {name: encode_value(evaluate(expression, note), name)}

    written = compute({})
    share = take_tested(step, token, conditions, written, read) if conditions else None
    apply = prepare(step, token, written if name in read else {}, compute)
    variables.write(step, variables.scopes(step, token), written)
    apply()
    if share:
        share()


def note_tested(step: Step, token: Token, condition: LoopCondition, read: set[str]) -> None:
    """A condition that is a function has read these."""
    _use_of(step, token, condition).read |= read


def take_tested(
    step: Step, token: Token, conditions: tuple[LoopCondition, ...], written: Encoded, read: set[str]
) -> Callable[[], None]:
    """Take out of `written` what the other runs must see at once. Call the function that it gives after the rest."""
    found = []
    for condition in conditions:
        use = _use_of(step, token, condition)
        tested = use.read.union(condition.reads) & use.written.union(condition.sets, written)
        # A variable that the run has set for itself stays private.
        outright = {name for name in written.keys() - read if _passes(step, token, name, condition.loop)}
        found.append((use, [name for name in sorted(tested) if _is_shared(step, token, name)], outright))
    shared = [name for _, tested, _ in found for name in tested]
    names = list(written)
    taken = {name: written.pop(name) for name in names if shared and (name in shared or name not in read)}

    def share() -> None:
        for name, value in taken.items():
            _write_through(step, token, name, value, shared)
        for use, tested, outright in found:
            use.written.update(names)
            use.withheld |= outright - taken.keys()
            if tested:
                _share_withheld(step, token, use, tested)

    return share


def _use_of(step: Step, token: Token, condition: LoopCondition) -> ConditionUse:
    for run in step.lineage(token):
        if run.item >= 0 and run.node == condition.loop:
            run.conditions = run.conditions or {}
            return run.conditions.setdefault(condition.node, ConditionUse())
    return ConditionUse()


def _passes(step: Step, token: Token, name: str, loop: str) -> bool:
    """The variable belongs to a token outside that loop."""
    return any(run.node == loop for run in list(_holders(step, token, name))[:-1])


def _share_withheld(step: Step, token: Token, use: ConditionUse, shared: list[str]) -> None:
    """These were written before it was known that a handler would write a tested variable."""
    passed = _passed_runs(step, token, shared)
    for name in sorted(use.withheld):
        *_, owner = _holders(step, token, name)
        if owner.id in passed and not _update_of(owner, name):
            _write_through(step, token, name, variables.load(step, owner.variables.pop(name)), shared)
    use.withheld.clear()


def _passed_runs(step: Step, token: Token, shared: list[str]) -> set[int]:
    return {run.id for each in shared for run in list(_holders(step, token, each))[:-1]}


def _is_shared(step: Step, token: Token, name: str) -> bool:
    """The run reads the variable itself, and not a value of its own or a copy of a total."""
    *runs, owner = _holders(step, token, name)
    return bool(runs) and not _update_of(owner, name) and not any(name in run.variables for run in runs)


def _write_through(step: Step, token: Token, name: str, value: bytes, shared: list[str]) -> None:
    """The other runs must test the new value. What is set beside it goes just as far, so that the two stay a pair."""
    passed = _passed_runs(step, token, shared)
    holders = list(_holders(step, token, name))
    owner, run = next((each for each in holders if each.id not in passed), holders[-1]), holders[0]
    variables.write(step, [owner.variables], {name: value})
    if name not in shared and run is not owner:
        variables.write(step, [run.variables], {name: value})
        run.updates = (run.updates or {}) | {name: Update(run.variables[name], True)}


def merge_run(step: Step, run: Token, written: Slots) -> None:
    """Write what a run has written to the variables around it, with the total in place of each copy."""
    parent = step.state.tokens[run.parent]
    chain = variables.scopes(step, parent)
    copies = {name for name, each in (run.updates or {}).items() if each.is_copy and each.value == written.get(name)}
    for name in [*written, *sorted(copies - written.keys())]:
        holder = next(_holders(step, parent, name))
        update = _update_of(holder, name)
        if holder.updates:
            holder.updates.pop(name, None)
        if name not in copies:
            variables.write(step, chain, {name: written[name]})
        elif update:
            variables.write(step, chain, {name: update.total} if update.total else {})
            if update.is_copy:
                holder.updates = (holder.updates or {}) | {name: Update(holder.variables.get(name), True)}
    run.updates = None


def _holders(step: Step, token: Token, name: str) -> Iterator[Token]:
    """The runs that a write passes through as each ends, and last the token whose variable it is."""
    for each in step.lineage(token):
        update = _update_of(each, name)
        if each.id == ROOT or (name in each.variables and not (update and update.is_copy)):
            yield each
            return
        if each.item >= 0 and (loop := step.graph.nodes[each.node].loop) and loop.isolated:
            yield each


def _update_of(token: Token, name: str) -> Update | None:
    """None if the variable has since been set outright, which overrules the updates before it."""
    update = token.updates.get(name) if token.updates else None
    return update if update and update.value == token.variables.get(name) else None


def _applied(step: Step, token: Token, totals: dict[str, bytes | None], updated: Encoded, redo: Redo) -> Encoded:
    chain = variables.scopes(step, token)
    seen = {name: variables.read(step, chain, name) for name in totals}
    others: Slots = {name: total for name, total in totals.items() if total and total != seen[name]}
    first, second = (redo(others), redo(others)) if others else (updated, updated)
    return {
        name: first.get(name) or total or updated[name]
        if first.get(name) == second.get(name)
        else _appended(name, seen[name], updated[name], total)
        for name, total in totals.items()
    }


def _appended(name: str, seen: bytes | None, written: bytes, total: bytes | None) -> bytes:
    """For an update that comes out differently each time, as with a new id. The total must get the run's own items."""
    old, new, items = (decode_value(data or encode_value([])) for data in (seen, written, total))
    if not (all(isinstance(each, list) for each in (old, new, items)) and new[: len(old)] == old):
        raise Misuse(
            f"parallel runs update {name!r} together, and this update gives another value each time; "
            "make the new value in a step of its own, or use collect= and into="
        )
    return encode_value(items + new[len(old) :], name)
