"""Deleting what has outlived its retention."""

from wakeful.store.sql import Database


class Purge:
    def __init__(self, database: Database) -> None:
        self._database = database
