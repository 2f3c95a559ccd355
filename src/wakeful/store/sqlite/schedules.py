"""The part of the group commit that concerns schedules. The rows are those of `store/queries/schedules.py`."""

from operator import itemgetter

from wakeful.store.base.sql import Query, Rows, for_rows

_CHANGED = """SELECT column1 FROM ({rows}) LEFT JOIN wakeful_schedules ON name = column2
              WHERE coalesce(record, x'') <> column3"""


def losers(query: Query, rows: Rows) -> set[str]:
    return {id for (id,) in for_rows(query, _CHANGED, rows["read schedules"])}


def write(query: Query, rows: Rows) -> None:
    for_rows(query, "INSERT OR IGNORE INTO wakeful_slots {rows}", [row[1:] for row in rows.get("slots", ())])
    for _, _, name, owner, record, outdated in sorted(rows["schedules"], key=itemgetter(1)):
        if record is None:
            query("DELETE FROM wakeful_schedules WHERE name = ?", (name,))
            query("DELETE FROM wakeful_slots WHERE schedule = ?", (name,))
        else:
            query("INSERT OR REPLACE INTO wakeful_schedules VALUES (?, ?, ?)", (name, owner, record))
            query("DELETE FROM wakeful_slots WHERE schedule = ? AND number <= ?", (name, outdated))
