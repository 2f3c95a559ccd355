"""Where each node of a definition lies, what it is called, and where a path leads."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from wakeful.formats.jpdl.vocabulary import NODES
from wakeful.formats.xml import Element, children, tag_of


@dataclass(eq=False, slots=True)
class Place:
    """A node, or the definition itself."""

    element: Element
    name: str
    parent: "Place | None" = None
    id: str = ""
    inside: "dict[str, Place]" = field(default_factory=dict)

    @property
    def tag(self) -> str:
        return tag_of(self.element)

    @property
    def path(self) -> str:
        return "/".join(place.name for place in reversed([self, *self.super_states()]))

    def super_states(self) -> "list[Place]":
        """Those that enclose it, innermost first."""
        outer = self.parent
        return [outer, *outer.super_states()] if outer and outer.parent else []

    def entry(self) -> "Place":
        """Where a token that is sent here arrives."""
        return next(iter(self.inside.values())).entry() if self.inside else self


class Outline:
    def __init__(self, root: Element) -> None:
        self.top = Place(root, root.get("name", ""))
        self.places = list(self._explore(self.top))
        """In document order."""
        uses = Counter(place.name for place in self.places)
        for place in self.places:
            place.id = place.name if uses[place.name] == 1 else place.path

    def _explore(self, scope: Place) -> Iterator[Place]:
        elements = list(children(scope.element, *NODES))
        taken = {element.get("name") for element in elements}
        unnamed: Counter[str] = Counter()
        for element in elements:
            name, tag = element.get("name", ""), tag_of(element)
            while not name or (name in taken and name != element.get("name")):
                unnamed[tag] += 1
                name = tag if unnamed[tag] == 1 else f"{tag}-{unnamed[tag]}"
            place = Place(element, name, scope)
            scope.inside.setdefault(name, place)
            yield place
            if tag == "super-state":
                yield from self._explore(place)

    def find(self, path: str, scope: Place) -> Place | None:
        """The node that a name or a path means, as seen from inside `scope`."""
        found: Place | None = scope
        if path.startswith("/") and path not in scope.inside:
            found, path = self.top, path[1:]
        while found is not None:
            # A name may itself hold a slash.
            if path in found.inside:
                return found.inside[path]
            step, _, path = path.partition("/")
            found = found.parent if step == ".." else found.inside.get(step)
            if not path:
                break
        return None if found is self.top else found
