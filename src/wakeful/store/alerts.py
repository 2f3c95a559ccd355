"""Alerts that are open, or still to be sent."""

from wakeful.store.sql import Database


class Alerts:
    def __init__(self, database: Database) -> None:
        self._database = database
