"""The app of the cluster's workers and of its service host. Each try is noted in the journal."""

import os
import time

from wakeful import Registry

registry = Registry()
journal = os.open(os.environ["JOURNAL"], os.O_WRONLY | os.O_APPEND | os.O_CREAT)


@registry.service("near")
@registry.service("far")
@registry.service("mail")
def work(call):
    fields = (call.instance_id, call.element, call.idempotency_key, call.reply_token, sorted(call.variables.items()))
    os.write(journal, f"{os.getpid()} {' '.join(map(str, fields))}\n".encode())
    time.sleep(0.002)
    return {"done": [*call.variables.get("done", []), call.element]}


@registry.handler("count")
def count(ctx):
    ctx.variables["counted"] = ctx.variables.get("counted", 0) + 1
