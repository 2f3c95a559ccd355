"""A Python file with one function to fill in for each name that models need."""

import keyword
import re
import textwrap
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator

from wakeful.bus.router import BUILT_IN
from wakeful.cli.output.needs import MAX_PLACES, Checked
from wakeful.cli.output.text import escape
from wakeful.model.requirements import Use
from wakeful.values import MAX_NAME

_HEAD = '''"""Services and handlers to fill in. Name this file with --app, or call engine.include(registry)."""

from wakeful import Call, Context, Registry

registry = Registry()
'''
_TASKS = {
    "call": "Do the work with call.variables, and return the reply: a dict, or None.",
    "result": "Do the work with call.variables, and return the value for the task's result variable.",
    "node": "The token stays in its node unless this returns a transition's name, or calls ctx.leave() or ctx.fork().",
    "condition": "Return True or False, from ctx.variables.",
    "action": "Read and set ctx.variables. The model's configuration is in ctx.config, its arguments in ctx.args.",
    "decision": "Return the name of the transition to take.",
    "assignment": "Set ctx.task.assignee, .candidate_users or .candidate_groups.",
    "value": "Return the value that the model asks for. Its arguments are in ctx.args.",
}
_MAX_IDENTIFIER = 60

_Place = tuple[str, Use]
"""With its file."""


def write_stubs(processes: list[Checked]) -> tuple[str, int]:
    """The file's text, and how many functions it has."""
    wanted: dict[tuple[str, str], list[_Place]] = defaultdict(list)
    computed: list[str] = []
    for process in processes:
        lacking = process.unbound or process.needs
        names = {("service", name) for name in lacking.services if name not in BUILT_IN}
        names |= {("handler", name) for name in lacking.handlers}
        for use in process.uses:
            if use.computed and use.kind == "service":
                computed.append(_comment(f"{_where(process.file, use)}: bind each name that {use.name} can give."))
            elif (use.kind, use.name) in names and _can_be_bound(use.name):
                wanted[use.kind, use.name].append((process.file, use))
    taken = Counter(["registry", *keyword.kwlist])
    blocks = [_HEAD, *(["".join(f"{line}\n" for line in computed)] if computed else [])]
    for (kind, name), places in wanted.items():
        blocks.append("".join(f"{line}\n" for line in _function(kind, name, _identifier(name, taken), places)))
    return "\n\n".join(blocks), len(wanted)


def _can_be_bound(name: str) -> bool:
    """Any other is an error of the model, and would keep the whole file from loading."""
    return len(name) <= MAX_NAME and min(name) >= " "


def _function(kind: str, name: str, identifier: str, places: list[_Place]) -> Iterator[str]:
    yield f"@registry.{kind}({_literal(name)})"
    yield f"def {identifier}({'call: Call' if kind == 'service' else 'ctx: Context'}):"
    notes = [f"Used at {_where(file, use)}" for file, use in places[:MAX_PLACES]]
    if len(places) > MAX_PLACES:
        notes.append(f"and at {len(places) - MAX_PLACES:,} more")
    roles = [use.role for _, use in places]
    notes += dict.fromkeys(_TASKS[role] for role in (["action", *roles] if "node" in roles else roles))
    askers = list(dict.fromkeys(" ".join(use.within.split()) for _, use in places if use.within))
    notes += [f"It is asked in: {text}" for text in askers[:MAX_PLACES]]
    for script in dict.fromkeys(use.source for _, use in places if use.source.strip()):
        lines = textwrap.dedent(script.expandtabs(4)).strip("\n").splitlines()
        notes += ["", "It stands for this script:", *(f"  {line}" for line in lines)]
    yield from (f"    {_comment(note)}" for note in notes)
    yield f"    raise NotImplementedError({_literal(name)})"


def _where(file: str, use: Use) -> str:
    return f"{use.element} ({file}:{use.line})"


def _comment(text: str) -> str:
    return f"# {escape(text)}".rstrip()


def _literal(text: str) -> str:
    return repr(text) if '"' in text or "'" in text else f'"{repr(text)[1:-1]}"'


def _identifier(name: str, taken: Counter[str]) -> str:
    """`com.acme.CreditCheck` gives `credit_check`, and `billing.charge` gives `billing_charge`."""
    last = name.rpartition(".")[2]
    plain = unicodedata.normalize("NFKD", last if last[:1].isupper() else name).encode("ascii", "ignore").decode()
    words = re.findall(r"[A-Z]+(?![a-z])[0-9]*|[A-Z]?[a-z0-9]+", plain)
    stem = "_".join(words).lower()[:_MAX_IDENTIFIER].rstrip("_")
    if not stem[:1].isalpha():
        stem = f"stub_{stem}".rstrip("_")
    taken[stem] += 1
    # No stem has two underscores together, so a numbered one is free.
    return stem if taken[stem] == 1 else f"{stem}__{taken[stem]}"
