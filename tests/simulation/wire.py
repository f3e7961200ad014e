"""The network between the bridge and one system."""

import asyncio
import time

from bridge.model.errors import BridgeError, Unavailable


class Wire:
    """A request takes effect even if its caller has crashed, or never gets the reply."""

    def __init__(self, random, faults):
        self.loss = 0.0
        self.down_until = 0.0
        self._random, self._faults = random, faults

    @property
    def is_down(self):
        return time.time() < self.down_until

    async def send(self, effect):
        loop = asyncio.get_running_loop()
        reply = loop.create_future()
        lost = self._random.random() < self.loss

        def arrive():
            try:
                if self.is_down or (lost and self._random.random() < 0.5):
                    raise Unavailable("no answer")
                outcome = effect()
                if lost:
                    self._faults["lost reply"] += 1
                    raise Unavailable("no answer")
            except BridgeError as error:
                outcome = error
            loop.call_later(self._delay(), lambda: reply.done() or reply.set_result(outcome))

        loop.call_later(self._delay(), arrive)
        outcome = await reply
        if isinstance(outcome, BridgeError):
            raise outcome
        return outcome

    def _delay(self):
        return self._random.choice([0.001, 0.003, 0.01, 0.05, 0.2] if self.loss else [0.001])
