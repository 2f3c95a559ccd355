import pytest
from starlette.testclient import TestClient as Client

__all__ = ["PASSWORD", "Client", "on_sqlite"]

PASSWORD = "correct horse battery"

on_sqlite = pytest.mark.parametrize("url", ["sqlite"], indirect=True)
"""For a test that reaches no statement of its own."""
