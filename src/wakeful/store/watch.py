"""What the watchdog looks for."""

from wakeful.store.sql import Database


class Watch:
    def __init__(self, database: Database) -> None:
        self._database = database
