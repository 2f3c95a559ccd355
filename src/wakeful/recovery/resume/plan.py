"""What a resume stores, and what its messages say. Field names and their order are the stored format."""

from collections.abc import Iterator
from datetime import datetime
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta, Struct

from wakeful.errors import BadMessage
from wakeful.recovery.resume.report import ReturnCode
from wakeful.store.queries.incidents import IncidentRef
from wakeful.store.queries.resumes import Resumes, StoredBlock, StoredResume

MAX_BLOCKS = 100_000
MAX_BLOCK_SIZE = 1_000
_READ_BATCH = 50

_T = TypeVar("_T")
_BlockNumber = Annotated[int, Meta(ge=0, lt=MAX_BLOCKS)]


class Plan(Struct, frozen=True):
    user: str
    simulate: bool
    block_size: int
    timeout: float
    rate: float | None
    automatic: bool
    parameters: dict[str, Any]
    selected: int = 0
    warnings: list[str] = []
    successes: dict[str, datetime] = {}
    """For an automatic one, when each of its services had last worked as it began."""


class Item(Struct, array_like=True, gc=False):
    """A selected instance, with its own failures and those of the instances that it called."""

    id: str
    refs: list[IncidentRef]
    why_none: str = ""


class Result(Struct, frozen=True, omit_defaults=True, gc=False):
    id: str
    code: ReturnCode
    reason: str = ""


class Trigger(Struct):
    block: _BlockNumber


class Response(Struct):
    block: _BlockNumber
    results: Annotated[list[Result], Meta(max_length=MAX_BLOCK_SIZE)]


pack = msgspec.msgpack.encode
unpack_items = msgspec.msgpack.Decoder(list[Item]).decode
unpack_results = msgspec.msgpack.Decoder(list[Result]).decode


def plan_of(resume: StoredResume) -> Plan:
    return msgspec.msgpack.decode(resume.plan, type=Plan)


def results_of(block: StoredBlock) -> list[Result]:
    return unpack_results(block.results) if block.results else []


def all_blocks(resumes: Resumes, id: str, first: int = 0) -> Iterator[StoredBlock]:
    while page := resumes.blocks(id, first, _READ_BATCH):
        yield from page
        first = page[-1].number + 1


def read_body(body: object, kind: type[_T]) -> _T:
    try:
        return msgspec.convert(body, kind)
    except msgspec.ValidationError as error:
        raise BadMessage(f"the body is no {kind.__name__.lower()} of a resume job: {error}") from None
