"""A web shop whose own rows and whose processes are committed together. Run it with `python shop.py`.

DATABASE_URL is the one database of both: a SQLite file by default, or postgresql+psycopg://...
"""

import os
from datetime import timedelta
from decimal import Decimal
from typing import Annotated

from flask import Flask, abort, request
from pydantic import BaseModel, Field, ValidationError
from sqlalchemy import create_engine, make_url
from sqlalchemy.exc import IntegrityError
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column

from wakeful import Engine, Process, UnknownToken

URL = os.environ.get("DATABASE_URL", "sqlite:///shop.db")

app = Flask(__name__)
engine = Engine(URL)
database = create_engine(make_url(URL).difference_update_query(["schema"]))


class Base(DeclarativeBase):
    pass


class Order(Base):
    __tablename__ = "shop_orders"
    number: Mapped[str] = mapped_column(primary_key=True)
    instance_id: Mapped[str]


class Payment(Base):
    __tablename__ = "shop_payments"
    id: Mapped[str] = mapped_column(primary_key=True)


class NewOrder(BaseModel):
    number: Annotated[str, Field(pattern=r"^[\w-]{1,40}$")]
    total: Annotated[Decimal, Field(gt=0)]


class Webhook(BaseModel):
    payment: Annotated[str, Field(pattern=r"^[\w-]{1,40}$")]


@engine.service("payment")
def ask_for_payment(call):
    # A real provider is given this address, and calls it when the customer has paid.
    print(f"order {call.key} is paid by a POST to /webhooks/{call.reply_token}", flush=True)
    return call.later()


@engine.service("ship")
def ship(call):
    return {"parcel": f"parcel of {call.key}"}


ordering = Process("order")
with ordering.call("payment").on_timeout(timedelta(days=1)):
    ordering.end("unpaid")
ordering.call("ship")


@app.post("/orders")
def place_order():
    new = NewOrder.model_validate_json(request.data)
    # If the row is refused, as for a number that is taken, the process is rolled back with it.
    with Session(database) as session, session.begin():
        instance_id = engine.start("order", {"total": new.total}, key=new.number, connection=session)
        session.add(Order(number=new.number, instance_id=instance_id))
    return {"number": new.number}, 201


@app.post("/webhooks/<token>")
def take_payment(token):
    paid = Webhook.model_validate_json(request.data)
    with Session(database) as session, session.begin():
        # Even if the order has timed out, the money has come, so its row is kept.
        session.merge(Payment(id=paid.payment))
        return {"outcome": engine.reply(token, {"payment": paid.payment}, connection=session)}


@app.get("/orders/<number>")
def show_order(number):
    with Session(database) as session:
        order = session.get(Order, number) or abort(404)
    instance = engine.instance(order.instance_id)
    return {"status": instance.status, **instance.variables}


app.register_error_handler(ValidationError, lambda error: ({"error": str(error)}, 422))
app.register_error_handler(IntegrityError, lambda _: ({"error": "that number is taken"}, 409))
app.register_error_handler(UnknownToken, lambda error: ({"error": str(error)}, 404))


def set_up():
    Base.metadata.create_all(database)
    engine.deploy(ordering)


if __name__ == "__main__":
    set_up()
    with engine, engine.running():
        app.run()
