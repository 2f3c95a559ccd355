"""Whole databases as SQL, each with its own schema. To write those of the latest stored version:

PYTHONPATH=tests python -m upgrade.dumps
"""

import json
import lzma
import re
import sqlite3
import subprocess
from contextlib import closing
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import psycopg
from servers import Postgres, program
from upgrade.population import populate

from wakeful.store import migrations

SCHEMA = "dumped_schema"


def folder_of(version):
    return Path(__file__).with_name(f"version_{version}")


def kind_of(url):
    return "sqlite" if url.startswith("sqlite") else "postgres"


def digest(kind, version):
    """Of the migrations up to that version, without their comments and layout."""
    return sha256(
        " ".join(re.sub("--.*", "", "\n".join(migrations.scripts(kind)[:version])).split()).encode()
    ).hexdigest()


def restore(url, version):
    """Gives what `populate` gave."""
    folder, kind = folder_of(version), kind_of(url)
    script = lzma.decompress((folder / f"{kind}.sql.xz").read_bytes()).decode()
    if kind == "sqlite":
        with closing(sqlite3.connect(url.removeprefix("sqlite:///"))) as db:
            db.executescript(script)
    else:
        server, _, schema = url.partition("?schema=")
        with psycopg.connect(server) as db:
            db.execute(script.replace(SCHEMA, schema))
    return json.loads((folder / f"{kind}.json").read_text())


def dump(url):
    if kind_of(url) == "sqlite":
        with closing(sqlite3.connect(url.removeprefix("sqlite:///"))) as db:
            return "\n".join(db.iterdump())
    server, _, schema = url.partition("?schema=")
    command = [program("pg_dump"), "--schema", schema, "--no-owner", "--rows-per-insert=500", server]
    # Comments name the server, and lines with a backslash are for psql alone.
    return re.sub(r"(?m)^(--|\\(un)?restrict ).*\n", "", subprocess.check_output(command, text=True))


def write(url):
    kind = kind_of(url)
    version = len(migrations.scripts(kind))
    remembered, folder = populate(url) | {"migrations": digest(kind, version)}, folder_of(version)
    folder.mkdir(exist_ok=True)
    (folder / f"{kind}.sql.xz").write_bytes(lzma.compress(dump(url).encode()))
    (folder / f"{kind}.json").write_text(json.dumps(remembered, indent=2) + "\n")


if __name__ == "__main__":
    without_paths = patch("traceback.StackSummary.format", return_value=[])  # An incident keeps its traceback.
    without_host = patch("socket.gethostname", return_value="host")  # A worker's name begins with it.
    with TemporaryDirectory() as scratch, Postgres() as postgres, without_paths, without_host:
        write(f"sqlite:///{scratch}/engine.db")
        write(f"{postgres.url}?schema={SCHEMA}")
