"""A BPMN process under asyncio, with a provider that answers later. Run it with `python expense.py`."""

import asyncio
from pathlib import Path

from wakeful import Engine

engine = Engine("sqlite:///expenses.db")
accepted_by_provider: asyncio.Queue[str] = asyncio.Queue(maxsize=100)


@engine.service("payments.refund")
async def refund(call):
    # A real provider gets the token in a callback URL.
    await accepted_by_provider.put(call.reply_token)
    return call.later()


async def main():
    async with engine.aio as aio, aio.running():
        await aio.deploy(Path(__file__).with_name("expense.bpmn"))
        expense = await aio.start("expense", {"amount": 250})
        await aio.signal(expense, at="approve", variables={"approver": "ann"})
        token = await accepted_by_provider.get()
        print("the provider calls back:", await aio.reply(token, {"refund": "R-1"}))
        print("and once more:", await aio.reply(token, {"refund": "R-1"}))
        print((await aio.wait(expense)).status)


if __name__ == "__main__":
    asyncio.run(main())
