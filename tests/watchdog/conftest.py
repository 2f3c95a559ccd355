"""A mail server and a webhook, on the loopback address."""

import json
import threading
from email import message_from_bytes, policy
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from aiosmtpd.controller import Controller
from servers import free_port


class Mailbox:
    def __init__(self):
        self.port, self.mails = free_port(), []
        self.url = f"mailto://127.0.0.1:{self.port}?from=engine@shop.test&to=admin@shop.test"

    async def handle_DATA(self, server, session, envelope):
        self.mails.append((envelope.rcpt_tos, message_from_bytes(envelope.content, policy=policy.default)))
        return "250 OK"


@pytest.fixture
def mailbox():
    mailbox = Mailbox()
    server = Controller(mailbox, hostname="127.0.0.1", port=mailbox.port)
    server.start()
    yield mailbox
    server.stop()


class Webhook(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Receiver)
        self.url = f"json://ann:hunter2@127.0.0.1:{self.server_port}/hooks/s3cret"
        self.notices, self.refused = [], 0
        self.accepts = lambda notice: True

    @property
    def titles(self):
        return [notice["title"].removeprefix("[Wakeful] ") for notice in self.notices]


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        notice = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if is_accepted := self.server.accepts(notice):
            self.server.notices.append(notice)
        else:
            self.server.refused += 1
        self.send_response(200 if is_accepted else 503)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def webhook():
    with Webhook() as server:
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        yield server
        server.shutdown()
