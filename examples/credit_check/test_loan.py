"""How to test a process: stub a service, skip time, assert the path."""

from pathlib import Path
from runpy import run_path

import pytest

from wakeful.testing import Harness

HERE = Path(__file__).parent
APPLICATION = {"customer": "ann", "amount": 900}


@pytest.fixture
def harness():
    with Harness(HERE / "loan.jpdl.xml", app=run_path(str(HERE / "loan.py"))["registry"]) as harness:
        yield harness


def test_a_good_score_is_paid_out(harness):
    transfers = harness.stub("Bank.Transfer")
    run = harness.start("loan", APPLICATION)
    assert run.path == ["applied", "credit check", "pay out", "paid"]
    assert [call.variables for call in transfers] == [{"amount": 900}]


def test_a_poor_score_needs_a_review(harness):
    harness.stub("credit.score", 410)
    run = harness.start("loan", APPLICATION)
    run.signal("review", transition="refuse")
    assert run.passed("review", "refused")


def test_a_silent_bureau_leads_to_a_review_after_ten_minutes(harness):
    harness.stub("credit.score", lambda call: call.later())
    run = harness.start("loan", APPLICATION)
    harness.skip(minutes=10)
    assert run.waiting_at == ["review"]


def test_a_bank_outage_suspends_the_loan_until_it_is_resumed(harness):
    harness.stub("Bank.Transfer", ConnectionError("the bank is down"))
    run = harness.start("loan", APPLICATION)
    harness.skip(minutes=1)
    assert run.status == "suspended"
    harness.stub("Bank.Transfer", {"transfer": "T-1"})
    run.resume()
    assert (run.status, run.variables["transfer"]) == ("completed", "T-1")
