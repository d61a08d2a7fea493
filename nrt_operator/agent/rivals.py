"""Decides how soon to write back after someone else has changed the object."""

import time
from collections import deque

from nrt_operator.service.pacing import Backoff

PROMPT_REPAIRS = 5
_WINDOW = 60.0
_LONGEST_PAUSE = 60.0


class Rivalry:
    """A few edits are repaired at once. More within a minute are a fight, which only loads the API server."""

    def __init__(self) -> None:
        self._overwrites: deque[float] = deque(maxlen=PROMPT_REPAIRS + 1)
        self._backoff = Backoff(4, _LONGEST_PAUSE)
        self._resume_at = 0.0
        self._fighting_until = 0.0
        self.rival = ""

    def overwritten_by(self, rival: str) -> None:
        now = time.monotonic()
        self._overwrites.append(now)
        self.rival = rival
        if now > self._fighting_until:
            self._backoff.reset()
            if len(self._overwrites) <= PROMPT_REPAIRS or now - self._overwrites[0] > _WINDOW:
                return
        self._resume_at = now + self._backoff.delay()
        self._fighting_until = self._resume_at + _WINDOW / 2

    @property
    def pause(self) -> float:
        return max(self._resume_at - time.monotonic(), 0)
