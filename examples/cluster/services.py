"""The app of both the workers and the service host."""

import socket

from wakeful import Registry

registry = Registry()


@registry.service("billing.charge")
def charge(call):
    return {"charged_on": socket.gethostname()}


@registry.service("depot.ship")
def ship(call):
    return {"shipped_from": socket.gethostname()}
