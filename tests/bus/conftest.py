import json
import secrets

import pika
import pytest
from support import eventually


class Queues:
    """What a program with plain pika can do. Every name gets this test's prefix."""

    def __init__(self, server):
        self.url, self.prefix = server.url, f"test{secrets.token_hex(4)}"
        self.connection = server.connect()
        self.channel = self.connection.channel()
        self.channel.confirm_delivery()

    def __getitem__(self, name):
        return f"{self.prefix}.{name}"

    @property
    def settings(self):
        return {"amqp": self.url, "queue_prefix": self.prefix}

    def declare(self, name, **arguments):
        self.channel.queue_declare(self[name], durable=True, arguments=arguments)
        return self[name]

    def size(self, name):
        return self.channel.queue_declare(self[name], durable=True).method.message_count

    def put(self, name, message, **properties):
        data = message if isinstance(message, bytes) else json.dumps(message)
        self.channel.basic_publish("", self.declare(name), data, pika.BasicProperties(**properties), mandatory=True)

    def take_raw(self, name):
        def delivery():
            method, properties, data = self.channel.basic_get(self[name], auto_ack=True)
            return method and (properties, data)

        return eventually(delivery)

    def take(self, name):
        return json.loads(self.take_raw(name)[1])

    def dead_reason(self):
        self.declare("dead")
        return self.take_raw("dead")[0].headers["x-wakeful-reason"]


@pytest.fixture
def queues(rabbitmq):
    queues = Queues(rabbitmq)
    yield queues
    queues.connection.close()


@pytest.fixture
def url(path):
    """The bus is the same on both databases. The cluster's test has it on PostgreSQL."""
    return f"sqlite:///{path}"
