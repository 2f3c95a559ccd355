"""The Engine's repairs."""

from wakeful.engine.base import EngineBase, receipt_for
from wakeful.runtime import arguments, commands
from wakeful.values import encode_variables


class Repairing(EngineBase):
    def set_variables(
        self, id: str, variables: object, *, idempotency_key: object = None, connection: object = None
    ) -> None:
        """Set process variables. Conditional events see the change."""
        id = arguments.instance_id(id)
        command = commands.SetVariables(id, encode_variables(variables))
        self._execute(command, connection, receipt_for("set_variables", id, idempotency_key))
