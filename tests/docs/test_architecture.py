"""The architecture page names only files and definitions that exist."""

import re

from docs_pages import ROOT

TEXT = (ROOT / "docs/architecture.md").read_text()


def located(path):
    return ROOT / path if path.startswith(("tests/", "docs/")) else ROOT / "src/wakeful" / path


def test_every_path_exists():
    paths = re.findall(r"`((?!src/)\w+/[\w/.]*)`", TEXT)
    assert len(paths) > 50
    assert [path for path in paths if not located(path).exists()] == []


def test_every_name_is_in_the_file_that_follows_it():
    pairs = re.findall(r"`([\w.]+)` \(`([\w/]+\.\w+)`\)", TEXT)
    assert len(pairs) > 20
    for name, path in pairs:
        defined = rf"^\s*(class|def|async def|CREATE FUNCTION|CREATE OR REPLACE FUNCTION)? ?{name.split('.')[-1]}[(:]"
        assert re.search(defined, located(path).read_text(), re.MULTILINE), (name, path)
