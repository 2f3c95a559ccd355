"""An order written in Python. Run it with `python order.py`."""

from wakeful import Engine, Fault, Process


def charge(call):
    if call.variables["total"] > 1000:
        raise Fault("DECLINED")
    return {"receipt": f"receipt for {call.key}"}


def ship(call):
    return {"parcel": "P-1"}


order = Process("order")
with order.call(charge).on_fault("DECLINED"):
    order.end("declined")
order.call(ship)

if __name__ == "__main__":
    with Engine("sqlite:///orders.db") as engine, engine.running():
        engine.deploy(order)
        instance = engine.wait(engine.start("order", {"total": 250}, key="A-1001"))
        print(instance.status, instance.variables)
