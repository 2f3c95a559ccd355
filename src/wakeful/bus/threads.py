"""Blocking work for code on the broker's event loop."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

_T = TypeVar("_T")


def on_thread(function: Callable[[], _T]) -> "asyncio.Future[_T]":
    """A daemon thread of its own, as one that hangs must not keep the program from ending."""
    future: Future[_T] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(function())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, name="wakeful message", daemon=True).start()
    return asyncio.wrap_future(future)
