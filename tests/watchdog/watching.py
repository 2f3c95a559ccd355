from datetime import timedelta

MINUTE, HOUR, DAY = timedelta(minutes=1), timedelta(hours=1), timedelta(days=1)


def found(engine, **options):
    return [(each.kind, each.instance_id, each.element) for each in engine.doctor(**options)]


def turn(engine, after=MINUTE):
    engine.clock.advance(after)
    engine.run_until_idle()


def answers_later(engine, *names):
    for name in names:
        engine.service(name)(lambda call: call.later())


def fails(engine, name, message=lambda call: "no route", retries=0):
    @engine.service(name, retries=retries)
    def service(call):
        raise ConnectionError(message(call))


def alerts_in(caplog):
    return [text for text in caplog.messages if text.startswith(("alert: ", "cleared: "))]
