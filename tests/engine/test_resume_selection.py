"""Causes, and which failures a resume takes."""

from datetime import timedelta

import pytest
from engine.models import calls, process
from hypothesis import given
from hypothesis import strategies as st
from support import calling, sql

from wakeful import Fault, InvalidArgument, Process
from wakeful.fingerprint import masked

HOUR = timedelta(hours=1)


def fail(call):
    fail_with("down")


@pytest.fixture
def shop(engine, clock):
    """Four failures that differ in process, version, element, service, cause and age."""
    ids = {}
    for name, model, why in (
        ("old", calling("pay"), "order 17 timed out"),
        ("new", calling("pay", "ship"), "order 4711 timed out"),
        ("other", calling("ship", name="q"), "no van"),
        ("root", process(calls("call", "q"), "call", name="r"), "no van"),
    ):
        (definition,) = engine.deploy(model)
        ids[name] = engine.start(definition.name)
        engine.service("ship" if why == "no van" else "pay", retries=0)(lambda call, why=why: fail_with(why))
        engine.run_until_idle()
        clock.advance(HOUR)
    return ids


def fail_with(why):
    raise ConnectionError(why)


def test_each_filter_narrows_and_an_empty_one_selects_nothing(engine, shop):
    def selected(ids=None, **filters):
        return [name for name, id in shop.items() if id in engine.resume(ids, **filters).would_resume]

    assert selected() == selected(process=None) == ["old", "new", "other", "root"]
    assert selected(process="p") == selected(service="pay") == selected(element="pay") == ["old", "new"]
    assert (selected(process="r"), selected(process=["q", "none"])) == (["root"], ["other", "root"])
    assert (selected(process="p", version=2), selected(version=2**70)) == (["new"], [])
    assert selected(cause="NO VAN") == selected(cause=engine.causes(service="ship")[0].id.upper()) == ["other", "root"]
    assert selected(cause="ConnectionError: order 9 timed out") == ["old", "new"]
    assert (selected(older_than=3 * HOUR), selected(newer_than=2 * 3_600)) == (["old", "new"], ["other", "root"])
    for nothing in ({"process": ""}, {"service": []}, {"element": " "}, {"cause": ""}, {"cause": "12345abcde"}):
        assert engine.resume(simulate=False, **nothing).selected == []
    assert selected(service="pay' OR '1'='1") == []
    report = engine.resume([shop["old"], shop["root"]], service="ship")
    assert (report.would_resume, report.skipped) == ([shop["root"]], [shop["old"]])
    assert report.reasons[shop["old"]] == "none of its incidents matches the filters"


@pytest.mark.parametrize(
    "arguments",
    [
        {"proces": "p"},
        {"process": 5},
        {"version": "1"},
        {"older_than": -1},
        {"block_size": 0},
        {"block_size": 1_001},
        {"rate": 0},
        {"rate": float("nan")},
        {"user": ""},
        {"job": "x", "service": "pay"},
    ],
)
def test_a_bad_argument_starts_no_job(engine, arguments):
    with pytest.raises(InvalidArgument):
        engine.resume(simulate=False, **arguments)
    assert list(engine.jobs()) == []


def test_a_filter_resumes_only_the_failures_that_match(engine):
    fork = Process("p")
    with fork.parallel():
        for name in ("pay", "ship"):
            with fork.branch():
                fork.call(name)
            engine.service(name, retries=0)(fail)
    engine.deploy(fork)
    id = engine.start("p")
    engine.run_until_idle()
    engine.service("pay")(lambda call: None)
    engine.service("ship", retries=0)(lambda call: 1 / 0)
    report = engine.resume(service="pay", simulate=False)
    assert (report.recovered, report.reasons) == ([id], {})
    assert [each.cause for each in engine.instance(id).incidents] == ["ConnectionError: down"]


def test_a_root_takes_the_worst_of_its_failures(engine):
    body = '<parallelGateway id="fork"/>' + calls("one", "leaf") + calls("two", "leaf")
    body += "".join(f'<sequenceFlow id="to-{to}" sourceRef="fork" targetRef="{to}"/>' for to in ("one", "two"))
    engine.deploy(process(body, "fork"))
    engine.deploy(calling("pay", name="leaf"))
    engine.service("pay", retries=0)(fail)
    root = engine.start("p")
    engine.run_until_idle()
    good, bad = engine.instance(root).children
    engine.service("pay", retries=0)(lambda call: fail(call) if call.instance_id == bad else None)
    report = engine.resume(simulate=False)
    assert report.reasons == {root: f"in the called instance {bad}: ConnectionError: down"}
    assert (report.failed_again, engine.instance(good).status) == ([root], "completed")


def test_a_preview_is_run_for_the_failures_that_it_showed_and_no_others(engine):
    for name in ("pay", "ship"):
        engine.service(name, retries=0)(fail)
    engine.deploy(calling("pay", "ship"))
    moved, same = engine.start_many("p", [{}, {}])
    engine.run_until_idle()
    fresh = engine.start("p")
    preview = engine.resume([moved, same, fresh])
    engine.run_until_idle()
    engine.resume([same], simulate=False)
    engine.service("pay")(lambda call: None)
    engine.resume([moved], simulate=False)
    engine.service("ship")(lambda call: None)
    report = engine.resume(job=preview.job_id, simulate=False)
    assert (report.recovered, report.skipped) == ([same], [moved, fresh])
    assert report.reasons[moved] == "it has no incident that the earlier job showed"
    assert engine.count(status="suspended") == 2


def test_a_preview_runs_no_work_that_is_due(engine):
    engine.service("pay", retries=0)(fail)
    fork = Process("p")
    with fork.parallel():
        for name in ("pay", "ship"):
            with fork.branch():
                fork.call(name)
    engine.deploy(fork)
    id = engine.start("p")
    engine.run_until_idle()
    engine.service("ship")(lambda call: None)
    before = engine.history(id)
    assert (engine.resume().would_resume, engine.history(id)) == ([id], before)


def test_ids_are_read_as_people_paste_them(engine, shop):
    old, new = shop["old"], shop["new"]
    for text in (f'\ufeff"{old}";"{new}"\r\n', f"['{old}', '{new.upper()}']", f"{old}\u00a0\t{new},,{old}"):
        assert engine.resume(text).selected == [old, new]


@pytest.mark.parametrize(
    "text",
    [
        "({0}), <{1}>.",
        "1. {0}\n2) `{1}`",
        "| {0} | {1} |",
        "id={0}&id={1}",
        "{0}-{1}",
        "https://ops/instances/{0}#top https://ops/login?next=%2Finstances%2F{1}",
        "* {0}-3: ... {1}!",
    ],
)
def test_ids_are_found_among_any_punctuation(engine, shop, text):
    assert engine.resume(text.format(shop["old"], shop["new"])).selected == [shop["old"], shop["new"]]


def test_a_business_key_stands_for_its_instances_that_have_failed(engine):
    engine.service("pay", retries=0)(lambda call: {"n": 1 / call.variables["n"]})
    engine.deploy(calling("pay"))
    keys = ("A-1", "A-1", "Smith, Ann", "big order", "a/b.")
    failed = [engine.start("p", {"n": 0}, key=key) for key in keys]
    _, done = (engine.start("p", {"n": 1}, key=key) for key in ("A-1", "B-2"))
    engine.run_until_idle()
    report = engine.resume('(A-1)\nSmith, Ann\n"big order"; http://ops/instances?q=a%2Fb.&status= B-2 C-3')
    assert (report.would_resume, report.skipped) == (failed, [done, "c-3"])


def test_thousands_of_texts_form_one_cause(engine, clock, url):
    @engine.service("pay", retries=0)
    def pay(call):
        n = call.variables["n"]
        if n < 0:
            raise Fault("DECLINED", f"card {-n}")
        raise ConnectionError(f"10.0.{n % 9}.1:443 refused {call.instance_id} for u{n}@example.org after {n / 7} s")

    engine.deploy(calling("pay"))
    began = clock.now()
    for numbers in (range(-3, 1_000), range(1_000, 2_000)):
        ids = engine.start_many("p", [{"n": n} for n in numbers])
        engine.run_until_idle()
        clock.advance(timedelta(seconds=1))
    outage, declined = engine.causes()
    assert (outage.service, outage.text) == ("pay", "ConnectionError: # refused # for # after # s")
    assert (outage.count, outage.instances, outage.needing_person) == (2_000, 2_000, 0)
    assert (outage.first, outage.last) == (began, began + timedelta(seconds=1))
    assert (outage.sample.instance_id, outage.sample.cause_id) == (ids[-1], outage.id)
    assert (declined.count, declined.text, engine.causes(1)) == (3, "DECLINED: card #", [outage])
    assert len(sql(url, "SELECT DISTINCT failure FROM wakeful_incidents")) == 2_003


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("no row 7", "no row 123456"),
        ("request 0b1f3c1e-aaaa-4bbb-8ccc-deadbeefcafe failed", "request abcdefab-1234-4000-9000-000000000001 failed"),
        ("at 2030-01-01T10:00:00+01:00", "at 2031-12-24 23:59:59.123"),
        ("ids 1, 2, 3 are locked", "ids 4 are locked"),
        ("<Session object at 0x7f3a9c> is closed", "<Session object at 0xffffff> is closed"),
        ("no such charge: 'ch_3MtwBwLkdIwHu7ix'", "no such charge: 'ch_AbCdEfGhIjKlMnOp'"),
        ("GET /orders/17/lines?page=2", "GET /orders/99001/lines?page=31"),
    ],
)
def test_ids_and_numbers_are_masked(one, other):
    assert masked(one) == masked(other)


def test_words_are_not_masked():
    assert masked("the feed was added\n  but a   decade late") == "the feed was added but a decade late"
    assert masked("card declined") != masked("card expired")


@given(st.text(max_size=2_000))
def test_no_digit_survives_the_mask(text):
    assert not any(map(str.isdecimal, masked(text)))
