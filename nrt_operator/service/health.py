"""What is wrong at present. It feeds both probes, and logs a trouble once however often it is met."""

import logging

from nrt_operator.service.clock import REAL_CLOCK, Clock

log = logging.getLogger(__name__)


class Health:
    """The program's present troubles, by topic. A main loop that stops for `hang_after` seconds counts as dead."""

    def __init__(self, hang_after: float, clock: Clock = REAL_CLOCK) -> None:
        self._hang_after, self._clock = hang_after, clock
        self._last_beat = self._clock.now()
        self._troubles: dict[str, str] = {}
        self._not_ready: dict[str, str] = {}

    def beat(self) -> None:
        """Records that the main loop is still running."""
        self._last_beat = self._clock.now()

    def wait(self, topic: str, reason: str) -> None:
        """Makes the program not ready, for a reason that is not worth a log line."""
        self._not_ready[topic] = reason

    def fail(self, topic: str, reason: object) -> None:
        """Logs a trouble, and makes the program not ready until its topic is cleared."""
        self._log(topic, str(reason), logging.ERROR)
        self._not_ready[topic] = str(reason)

    def warn(self, topic: str, reason: object) -> None:
        """Logs a trouble that leaves the program ready."""
        self._log(topic, str(reason), logging.WARNING)
        self._not_ready.pop(topic, None)

    def clear(self, topic: str) -> None:
        self._not_ready.pop(topic, None)
        if (reason := self._troubles.pop(topic, None)) and reason not in self._troubles.values():
            log.info("recovered: %s", topic)

    @property
    def why_not_ready(self) -> list[str]:
        return list(dict.fromkeys([*self.why_not_alive, *self._not_ready.values()]))

    @property
    def why_not_alive(self) -> list[str]:
        silent = self._clock.now() - self._last_beat
        return [f"the main loop has not come round for {silent:.0f}s"] if silent > self._hang_after else []

    def _log(self, topic: str, reason: str, level: int) -> None:
        if reason not in self._troubles.values():
            log.log(level, "%s", reason)
        self._troubles[topic] = reason
