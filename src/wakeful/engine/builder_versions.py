"""Which stored version a `Process` object describes."""

import re
from collections.abc import Callable
from weakref import WeakKeyDictionary

from wakeful.errors import UnknownProcess
from wakeful.formats.builder import Process
from wakeful.model import encode_model
from wakeful.runtime.base.environment import Environment

_ANY_NAME = "wakeful.any-name"


class BuilderVersions:
    """Remembers each answer until its object changes, as building a model costs far more than a start."""

    def __init__(self, environment: Environment) -> None:
        self._environment = environment
        self._known: WeakKeyDictionary[Process, tuple[object, int]] = WeakKeyDictionary()

    def note(self, process: Process, version: int) -> None:
        self._known[process] = process.revision, version

    def version_of(self, process: Process) -> int:
        revision, version = self._known.get(process, (None, 0))
        if revision != process.revision:
            version = self._find(process)
            self.note(process, version)
        return version

    def _find(self, process: Process) -> int:
        definitions, name_of = self._environment.definitions, self._environment.registry.name_of
        definitions.latest.cache_clear()
        newest_first = range(definitions.latest(process.name), 0, -1)
        exact = encode_model(process.build(name_of))
        # A program that only starts instances may lack the registry that gives the functions their names.
        open_names = encode_model(process.build(lambda role, code: name_of(role, code) or _ANY_NAME))
        registered = b'(?!%b)[^"]+' % re.escape(f"{process.name}.".encode())
        loose = registered.join(map(re.escape, open_names.split(_ANY_NAME.encode())))
        tests: list[Callable[[bytes], object]] = [exact.__eq__, lambda model: re.fullmatch(loose, model)]
        for fits in tests:
            for version in newest_first:
                if fits(encode_model(definitions.graph(process.name, version).model)):
                    return version
        raise UnknownProcess(
            f"no version of {process.name!r} has the steps of this object; deploy it, or start the latest by its name"
        )
