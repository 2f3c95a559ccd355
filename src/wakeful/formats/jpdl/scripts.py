"""BeanShell is not run. Each script stands for a handler, whose name follows from where it is."""

from collections import Counter
from textwrap import dedent

from wakeful.formats.findings import Report, line_of
from wakeful.formats.jpdl.access import read_accesses
from wakeful.formats.jpdl.outline import Outline
from wakeful.formats.xml import Element, child, tag_of
from wakeful.model import Handle
from wakeful.values import MAX_NAME

_ROOM_FOR_A_NUMBER = 10


class Scripts:
    def __init__(self, outline: Outline, scripts: list[Element], report: Report) -> None:
        """`scripts` are all those of the definition, in document order."""
        self._report = report
        self._owners = {place.element: place.id for place in outline.places}
        self._process = outline.top.name
        self._taken: set[str] = set()
        self._uses: Counter[str] = Counter()
        # A name that the model gives is never taken away by one that is made up.
        in_turn = sorted(scripts, key=lambda script: not script.get("name"))
        self._names = {script: self._unique(script.get("name") or self._by_place(script)) for script in in_turn}

    def handle(self, script: Element) -> Handle | None:
        expression = child(script, "expression")
        source = dedent((script if expression is None else expression).text or "").strip()
        if not source:
            self._report.warning(script, "the script is empty: it does nothing")
            return None
        accesses = read_accesses(script, self._report)
        config = {
            word: {each.mapped_name: each.name for each in accesses if word in each.words}
            for word in (("read", "write") if accesses else ())
        }
        return Handle(name=self._names[script], config=config, source=source, line=line_of(script))

    def _by_place(self, script: Element) -> str:
        words: list[str] = []
        for outer in script.iterancestors():
            if outer in self._owners:
                return ".".join([self._process, self._owners[outer], *(words or ["script"])])
            if outer.getparent() is not None:
                words[:0] = _words_for(outer)
        return ".".join([self._process, *(words or ["script"])])

    def _unique(self, wanted: str) -> str:
        name = stem = " ".join(wanted.split())[: MAX_NAME - _ROOM_FOR_A_NUMBER]
        while name in self._taken:
            self._uses[stem] += 1
            name = f"{stem}.{self._uses[stem] + 1}"
        self._taken.add(name)
        return name


def _words_for(element: Element) -> list[str]:
    tag, name = tag_of(element), element.get("name")
    match tag:
        case "event":
            return [element.get("type") or tag]
        case "transition":
            return [tag, name or element.get("to", "")]
        case "task":
            return [name] if name else []
        case _:
            return [tag, name] if name else [tag]
