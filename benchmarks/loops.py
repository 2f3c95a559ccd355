"""A multi-instance task over 10,000 items beside the same over 1,000. If each item costs the same, the ratio is 10."""

import argparse
import statistics
import time
from collections.abc import Callable

from places import new_place

from wakeful import Engine

SIZES = (1_000, 10_000)
MODEL = """
<definitions xmlns="http://www.omg.org/spec/BPMN/20100524/MODEL" xmlns:zeebe="http://camunda.org/schema/zeebe/1.0">
  <process id="loop">
    <startEvent id="start"/><sequenceFlow id="flow" sourceRef="start" targetRef="work"/>
    <{task} id="work"><multiInstanceLoopCharacteristics isSequential="{sequential}"><extensionElements>
      <zeebe:loopCharacteristics inputCollection="=lines" inputElement="line"
        outputCollection="sums" outputElement="=sum"/>
    </extensionElements></multiInstanceLoopCharacteristics></{task}>
  </process>
</definitions>"""


def by_a_worker(engine: Engine, id: str, size: int) -> None:
    engine.service("work")(lambda call: {"sum": call.variables["line"]["price"]})
    engine.run_until_idle()


def by_replies(engine: Engine, id: str, size: int) -> None:
    engine.run_until_idle()
    for price, wait in enumerate(engine.instance(id).waits):
        engine.reply(wait.reply_token or "", {"sum": price})


def by_signals(engine: Engine, id: str, size: int) -> None:
    engine.run_until_idle()
    for price in range(size):
        engine.signal(id, "work", variables={"sum": price})


Finish = Callable[[Engine, str, int], None]
WAYS: dict[str, tuple[str, bool, Finish]] = {
    "Parallel, served by a worker": ("serviceTask", False, by_a_worker),
    "Parallel, one reply at a time": ("serviceTask", False, by_replies),
    "Parallel user tasks, one at a time": ("userTask", False, by_signals),
    "Sequential, served by a worker": ("serviceTask", True, by_a_worker),
}


def seconds_for(way: str, size: int, postgres: str | None) -> float:
    task, sequential, finish = WAYS[way]
    lines = [{"article": f"A-{price}", "price": price} for price in range(size)]
    with new_place(postgres) as place, Engine(place.engine_url) as engine:
        engine.deploy(MODEL.format(task=task, sequential=str(sequential).lower()))
        began = time.perf_counter()
        id = engine.start("loop", {"lines": lines})
        finish(engine, id, size)
        instance = engine.instance(id)
        assert (instance.status, instance.variables["sums"]) == ("completed", list(range(size)))
        return time.perf_counter() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--postgres", metavar="URL", help="measure on this server, in schemas of its own")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    print(f"| Way | {SIZES[0]:,} items | {SIZES[1]:,} items | Ratio |\n| --- | ---: | ---: | ---: |")
    for way in WAYS:
        runs = [[seconds_for(way, size, options.postgres) for size in SIZES] for _ in range(options.rounds)]
        few, many = map(statistics.median, zip(*runs, strict=True))
        print(f"| {way} | {few:.2f} s | {many:.1f} s | {many / few:.1f} |", flush=True)


if __name__ == "__main__":
    main()
