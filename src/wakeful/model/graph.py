"""A model indexed for running, and its stored form."""

from collections import Counter
from collections.abc import Iterator

import msgspec

from wakeful.errors import UnreadableState
from wakeful.model.actions import AnyAction
from wakeful.model.process import MODEL_FORMAT, Model, Node


class Graph:
    """Answers the interpreter's questions about one model, each worked out once."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.nodes = {node.id: node for node in model.nodes}
        self.positions = {node.id: position for position, node in enumerate(model.nodes)}
        self.incoming = Counter(flow.target for node in model.nodes for flow in node.flows)
        self.actions = {node.id: self._actions(self.outwards(node.id)) for node in model.nodes}
        self.process_actions = self._actions(self.outwards(None))

    def outwards(self, element: str | None) -> Iterator[Node | Model]:
        """The node, the nodes that enclose it, and last the model."""
        while element:
            node = self.nodes[element]
            yield node
            element = node.parent
        yield self.model

    @staticmethod
    def _actions(owners: Iterator[Node | Model]) -> dict[str, list[AnyAction]]:
        by_event: dict[str, list[AnyAction]] = {}
        for distance, owner in enumerate(owners):
            for listener in owner.listeners:
                for action in listener.actions:
                    if distance == 0 or action.inherited:
                        by_event.setdefault(listener.event, []).append(action)
        return by_event


class _Stored(msgspec.Struct):
    format: int
    model: msgspec.Raw


def encode_model(model: Model) -> bytes:
    return msgspec.json.encode(_Stored(MODEL_FORMAT, msgspec.Raw(msgspec.json.encode(model))))


def decode_model(data: bytes) -> Model:
    try:
        stored = msgspec.json.decode(data, type=_Stored)
        if stored.format > MODEL_FORMAT:
            raise UnreadableState(f"the model has format {stored.format}, which needs a newer Wakeful")
        return msgspec.json.decode(stored.model, type=Model)
    except msgspec.DecodeError as error:
        raise UnreadableState(f"the stored model is damaged: {error}") from error
