"""Three real workers and a service host, on PostgreSQL and RabbitMQ, with every kind of fault at once."""

import json
import os
import random
import signal
import subprocess
import sys
import time
from collections import Counter, defaultdict
from contextlib import ExitStack
from pathlib import Path

import pika
import pytest
from support import eventually, kinds, sql

from wakeful import Engine, Process

INSTANCES = int(os.environ.get("CLUSTER_INSTANCES", 1_000))
WAVES, BY_COMMAND = 10, 20
LEASE = 2


class Cluster:
    def __init__(self, postgres, rabbitmq, folder, stack):
        self.journal, self._log, self._stack = (
            folder / "journal",
            stack.enter_context((folder / "log").open("w")),
            stack,
        )
        self.journal.touch()
        self._environment = os.environ | {
            "JOURNAL": str(self.journal),
            "WAKEFUL_APP": str(Path(__file__).with_name("cluster_app.py")),
            "WAKEFUL_DB": postgres.url,
            "WAKEFUL_AMQP": rabbitmq.url,
            "WAKEFUL_LEASE": str(LEASE),
            "WAKEFUL_ROUTES": json.dumps({name: {"queue": name, "declare": True} for name in ("far", "mail")}),
        }
        self.host = self.start("host", "far", "mail")
        self.workers = [self.start("worker") for _ in range(3)]

    def start(self, *command):
        process = subprocess.Popen([sys.executable, "-m", "wakeful", *command], env=self._environment, stderr=self._log)
        self._stack.callback(process.wait)
        self._stack.callback(process.kill)
        return process

    def busy_worker(self):
        """One that has begun a call just now."""
        with self.journal.open() as journal:
            journal.seek(0, os.SEEK_END)
            by_pid = {str(worker.pid): worker for worker in self.workers}
            return eventually(lambda: next(filter(None, (by_pid.get(line.split()[0]) for line in journal)), None), 60)

    def tries(self):
        return self.journal.read_text().splitlines()

    def replace(self, worker):
        worker.kill()
        self.workers[self.workers.index(worker)] = self.start("worker")


def order():
    process = Process("p")
    for step, service in (("one", "near"), ("two", "far"), ("three", "near")):
        process.call(service, id=step)
        process.run("count")
    process.sleep("50 milliseconds")
    process.notify("mail")
    return process


def send_starts_twice(rabbitmq, keys):
    with rabbitmq.connect() as connection:
        channel = connection.channel()
        channel.confirm_delivery()
        channel.queue_declare("wakeful.commands", durable=True)
        for key in keys * 2:
            command = {"message_id": key, "service": "wakeful.start", "body": {"process": "p", "key": key}}
            channel.basic_publish("", "wakeful.commands", json.dumps(command), pika.BasicProperties(delivery_mode=2))


def freeze_past_its_lease(worker, url):
    worker.send_signal(signal.SIGSTOP)
    ((last_end,),) = sql(url, "SELECT wakeful_now() + ?", LEASE * 1_000_000)
    is_taken_over = "SELECT 1 WHERE wakeful_now() > ? AND NOT EXISTS (SELECT FROM wakeful_work WHERE lease_until < ?)"
    eventually(lambda: sql(url, is_taken_over, last_end, last_end))
    worker.send_signal(signal.SIGCONT)


@pytest.mark.timeout(480)
def test_through_kills_a_freeze_and_restarts_all_complete_and_no_step_takes_effect_twice(
    own_postgres, own_rabbitmq, tmp_path
):
    url, chance = own_postgres.url, random.Random(3)
    with Engine(url) as engine, ExitStack() as stack:
        engine.deploy(order())
        cluster = Cluster(own_postgres, own_rabbitmq, tmp_path, stack)
        for wave in range(WAVES):
            send_starts_twice(own_rabbitmq, [f"{wave}-{n}" for n in range(BY_COMMAND)])
            if wave == 4:
                # A worker that cannot reach its database as it starts says so and exits, so let all three be up.
                eventually(lambda: sql(url, "SELECT count(*) FROM pg_stat_activity WHERE query ^@ 'LISTEN'") == [(3,)])
            engine.start_many("p", [{}] * (INSTANCES // WAVES - BY_COMMAND))
            worker = cluster.busy_worker()
            if wave == 2:
                freeze_past_its_lease(worker, url)
            elif wave in (4, 7):
                server = own_postgres if wave == 4 else own_rabbitmq
                server.stop(getattr(server, "CRASH", None))
                server.start()
            else:
                time.sleep(chance.uniform(0, 0.2))
                cluster.replace(worker)
            if wave == 5:
                cluster.host.kill()
                cluster.host = cluster.start("host", "far", "mail")

        eventually(lambda: engine.count() == INSTANCES and not sql(url, "SELECT 1 FROM wakeful_work LIMIT 1"), 240)
        eventually(lambda: len({line.split()[1] for line in cluster.tries() if " mail " in line}) == INSTANCES, 60)
        assert [process.poll() for process in (cluster.host, *cluster.workers)] == [None] * 4
        assert engine.count(status="completed") == INSTANCES
        for instance in engine.instances():
            assert instance.variables == {"done": ["one", "two", "three"], "counted": 3}
            events = Counter(kinds(engine, instance.id))
            assert [events[kind] for kind in ("replied", "timer", "delivered", "completed")] == [3, 1, 1, 1]

    requests = defaultdict(list)
    for _, id, element, request in (line.split(" ", 3) for line in cluster.tries()):
        requests[id, element].append(request)
    assert len(requests) == 4 * INSTANCES
    assert all(len(set(tries)) == 1 for tries in requests.values())
    assert any(len(tries) > 1 for tries in requests.values()), "no fault hit a call, so nothing was tested"
    with own_rabbitmq.connect() as connection:
        assert connection.channel().queue_declare("wakeful.dead", passive=True).method.message_count == 0
    assert "Traceback" not in (tmp_path / "log").read_text()
