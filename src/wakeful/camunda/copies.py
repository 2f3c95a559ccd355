"""Which variables a model copies as they are to other names. A value's type goes with it."""

import re
from collections import defaultdict
from functools import lru_cache

from wakeful.expressions import Dialect, Expression
from wakeful.model import Assign, CallProcess, Copy, Graph
from wakeful.model.checks.traversal import Layout
from wakeful.runtime.base.model_cache import CACHED_MODELS

_BARE_EL = re.compile(r"[$#]\{\s*(\w+)\s*\}")


@lru_cache(CACHED_MODELS)
def sources_in(graph: Graph) -> dict[str, list[str]]:
    """For each name, those that some mapping copies to it."""
    sources = defaultdict[str, list[str]](list)
    for part, _, _ in Layout(graph.model).parts():
        if isinstance(part, Copy) and len(part.source) == len(part.target) == 1:
            sources[part.target[0]].append(part.source[0])
        elif isinstance(part, Assign) and not part.path and (name := _bare_name(part.value)):
            sources[part.name].append(name)
    return dict(sources)


@lru_cache(CACHED_MODELS)
def takes_back(graph: Graph) -> bool:
    """Whether it gets variables from the instances that it calls."""
    return any(isinstance(node.behaviour, CallProcess) and node.behaviour.outputs for node in graph.model.nodes)


def _bare_name(expression: Expression) -> str | None:
    if expression.dialect is Dialect.FEEL:
        return expression.text.strip()
    found = _BARE_EL.fullmatch(expression.text.strip())
    return found[1] if found else None
