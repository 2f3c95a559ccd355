"""The `camunda:properties` of a model's elements. They mean nothing to the engine, so only its source has them."""

from functools import lru_cache

from wakeful.formats import xml
from wakeful.formats.bpmn.vocabulary import CAMUNDA, attribute, extensions, id_of
from wakeful.runtime.base.model_cache import CACHED_MODELS
from wakeful.store.store import Store


class Properties:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._of_version = lru_cache(CACHED_MODELS)(self._read)

    def of(self, process: str, version: int, element: str) -> dict[str, str]:
        return self._of_version(process, version).get(element, {})

    def _read(self, process: str, version: int) -> dict[str, dict[str, str]]:
        source = self._store.definitions.source(process, version)
        found: dict[str, dict[str, str]] = {}
        for element in xml.parse(source, process).iter("{*}*") if source else ():
            for group in extensions(element, CAMUNDA, "properties"):
                own = found.setdefault(id_of(element), {})
                own |= {attribute(each, "name"): each.get("value", "") for each in xml.children(group, "property")}
        return found
