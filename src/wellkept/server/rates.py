"""How often each key may call."""

import time

DEFAULT_RATE = 1000
_BURST_SECONDS = 2


class Buckets:
    """A token bucket for each key. Only the event loop uses it, so it needs no lock."""

    def __init__(self, rate: float) -> None:
        self.rate = rate
        self._burst = max(1.0, _BURST_SECONDS * rate)
        self._levels: dict[str, tuple[float, float]] = {}

    def take(self, key_id: str) -> float:
        """Takes a token and returns 0, or returns the seconds until there is one."""
        now = time.monotonic()
        tokens, then = self._levels.get(key_id, (self._burst, now))
        tokens = min(self._burst, tokens + (now - then) * self.rate)
        if tokens < 1:
            return (1 - tokens) / self.rate
        self._levels[key_id] = (tokens - 1, now)
        return 0
