"""Asks whether the database answers, without waiting as long as the engine would."""

import asyncio
import logging
import threading
import time
from concurrent.futures import Future

from wakeful.engine import Engine
from wakeful.errors import WakefulError

log = logging.getLogger("wakeful")

PATIENCE = 2.0


class Probe:
    """All who ask share one question, so that a database that hangs holds up one thread."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._answer: Future[bool] | None = None
        self._deadline = 0.0
        self._was_well = True

    async def is_answered(self) -> bool:
        if self._answer is None or self._answer.done():
            self._answer, self._deadline = Future(), time.monotonic() + PATIENCE
            threading.Thread(target=self._ask, args=(self._answer,), name="wakeful probe", daemon=True).start()
        answer = self._answer
        if (left := self._deadline - time.monotonic()) > 0:
            await asyncio.wait([asyncio.wrap_future(answer)], timeout=left)
        return answer.done() and answer.result()

    def _ask(self, answer: Future[bool]) -> None:
        try:
            self._engine.schema_version()
            self._was_well = True
        except Exception as error:
            # Anyone may ask, so the cause, which names the database, goes only to the log.
            if self._was_well:
                log.warning("the server is not ready: %s", error, exc_info=not isinstance(error, WakefulError))
            self._was_well = False
        answer.set_result(self._was_well)
