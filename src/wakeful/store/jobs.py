"""Jobs and their blocks."""

from wakeful.store.sql import Database


class Jobs:
    def __init__(self, database: Database) -> None:
        self._database = database
