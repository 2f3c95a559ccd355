"""Access to an engine's private parts."""

from wakeful.engine.engine import Engine
from wakeful.runtime.base.environment import Environment
from wakeful.runtime.worker.supervisor import Supervisor


def environment_of(engine: Engine) -> Environment:
    return engine._environment


def host_of(engine: Engine) -> Supervisor:
    return engine._supervisor
