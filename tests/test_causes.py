import pytest
from support import calling

from wakeful import GiveUp
from wakeful.fingerprint import masked


@pytest.mark.parametrize(
    "text",
    [
        "bank.example answered {}",
        "bank.example answered {} for the order #",
        "HTTP {}",
        "HTTP Error {}: try later",
        "Server error '{} Service Unavailable' for url 'https://bank.example/orders/#'",
        "{} Server Error: None for url: https://bank.example/#",
        "{}, message='no'",
        "unexpected status_code={} after # tries",
        '{{"statusCode": {}, "order": #}}',
        "the charge of # EUR failed ({})",
        "POST /orders/# -> {}",
        "responded with a {}.",
        "got a {} response",
        "[Errno {}] no route",
        "declined with code {}",
        "Client error '{} Custom reason' for url 'https://bank.example/#'",
        "HTTPSConnectionPool(host='bank', port=#): Max retries exceeded (Caused by 'too many {} error responses')",
        "An error occurred ({}) when calling the HeadObject operation (reached max retries: #): Forbidden",
        "Invalid response body from API: <html> (HTTP response code was {})",
        "failed: <Response [{}]>",
        "Service Unavailable ({})",
        "({}) Reason: unknown",
        "UNKNOWN:Error received from peer {{grpc_status:{}, created_time:#}}",
    ],
)
def test_a_status_code_stays_in_a_cause(text):
    for status in (401, 503):
        assert masked(text.format(status).replace("#", "404")) == text.format(status)


@pytest.mark.parametrize(
    "text",
    [
        "order {} not found",
        "no such customer: {}",
        "cannot charge {} EUR",
        "the search returned {} rows",
        "failed with {}.50 left",
        "timed out after {} ms",
        "{} items are missing",
        "unknown zip code {}12",
        "order {}: Not enough stock",
        "Amount ({}) is too large",
        "no stock for the items [{}]",
        "cannot top up the account with {}",
        "the lookup raised KeyError: {}",
        "the status of {} is wrong",
        "error: {} items are missing",
        "GET http://{}.example/status/{}",
        "status 2030-01-01T00:00:00.{}Z",
    ],
)
def test_an_id_an_amount_or_a_time_that_looks_like_one_does_not(text):
    assert len({masked(text.replace("{}", number)) for number in ("404", "503", "17")}) == 1


def test_incidents_are_grouped_and_chosen_by_their_status_code(engine):
    @engine.service("pay")
    def pay(call):
        raise GiveUp(f"bank.example answered {call.variables['status']} for order {call.instance_id}")

    engine.deploy(calling("pay"))
    ids = engine.start_many("p", [{"status": status} for status in (503, 503, 401)])
    engine.run_until_idle()
    assert [(each.pattern, each.count) for each in engine.causes()] == [
        ("bank.example answered 503 for order #", 2),
        ("bank.example answered 401 for order #", 1),
    ]
    for cause, selected in (("503", ids[:2]), ("answered 401", ids[2:]), ("50", []), ("answered", ids)):
        assert sorted(engine.resume(cause=cause).selected) == sorted(selected)
