"""What the threads that call one model share: a rate limiter, the provider's state, and a pool."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, as_completed, wait
from typing import TypeVar

from memdose_distill.llm.errors import JobStopped, ProviderDown
from memdose_distill.llm.settings import MAX_PAUSE_DOUBLINGS, POLL_INTERVAL, RECOVERY_ROUNDS

Item = TypeVar("Item")
Result = TypeVar("Result")


class RateLimiter:
    """Limits the requests in flight to what the provider accepts, up to `max_in_flight`.

    A 429 pauses every thread, and lowers the limit to the requests that are still running. After
    `RECOVERY_ROUNDS` rounds without another, each answer raises the limit by one.
    """

    def __init__(self, max_in_flight: int, first_pause: float) -> None:
        self._max_in_flight = self._limit = max_in_flight
        self._first_pause = first_pause
        self._in_flight = self._answers_until_recovery = self._pauses = 0
        self._paused_until = self._limited_since = 0.0
        self._changed = threading.Condition()

    @property
    def is_paused(self) -> bool:
        return time.monotonic() < self._paused_until

    def acquire(self, timeout: float) -> bool:
        """Take a slot, and return False if none becomes free within `timeout` seconds."""
        deadline = time.monotonic() + timeout
        with self._changed:
            while (now := time.monotonic()) < self._paused_until or self._in_flight >= self._limit:
                if now >= deadline:
                    return False
                until = self._paused_until if now < self._paused_until else deadline
                self._changed.wait(min(until, deadline) - now)
            self._in_flight += 1
            return True

    def release(self) -> None:
        with self._changed:
            self._in_flight -= 1
            self._changed.notify_all()

    def record_answer(self) -> None:
        with self._changed:
            self._pauses = 0
            if self._answers_until_recovery:
                self._answers_until_recovery -= 1
            else:
                self._limit = min(self._max_in_flight, self._limit + 1)

    def record_rate_limit(self, retry_after: float) -> float:
        """Slow down after a 429. Call it before `release`.

        Returns the seconds for which there have been 429s and no answer.
        """
        with self._changed:
            now = time.monotonic()
            self._limit = max(1, min(self._limit, self._in_flight - 1))
            self._answers_until_recovery = RECOVERY_ROUNDS * self._limit
            if not self._pauses:
                self._limited_since = now
            if now >= self._paused_until:  # Requests that were refused together share one pause.
                pause = self._first_pause * 2 ** min(self._pauses, MAX_PAUSE_DOUBLINGS)
                retry_after = max(retry_after, pause)
                self._pauses += 1
            self._paused_until = max(self._paused_until, now + retry_after)
            return now - self._limited_since


class ProviderState:
    """When the provider last answered, and whether the job has stopped.

    Points in time are values of `time.monotonic()`.
    """

    def __init__(self) -> None:
        self.answered_at: float | None = None
        self.waiting_since: float | None = None
        """When the first request since the last response was sent. A retry does not reset it."""
        self.slowest_reply = 0.0
        self.hang_checked_at = 0.0
        self.is_hung = False
        self.closed = threading.Event()
        self._stop_message = ""

    def record_answer(self, started: float) -> None:
        self.answered_at, self.waiting_since = time.monotonic(), None
        self.slowest_reply = max(self.slowest_reply, self.answered_at - started)

    def answered_since(self, moment: float) -> bool:
        return self.answered_at is not None and self.answered_at >= moment

    def unchecked_silence(self, started: float) -> float:
        """Seconds with no response and no check for a hang, for a request sent at `started`."""
        since = max(self.waiting_since or started, self.answered_at or 0.0, self.hang_checked_at)
        return time.monotonic() - since

    def stop(self, message: str) -> ProviderDown:
        """Let no more requests start, and return the error to raise. The first message is kept.

        Requests in flight are already paid for, so they may finish.
        """
        self._stop_message = self._stop_message or message
        return ProviderDown(self._stop_message)

    def raise_if_stopped(self) -> None:
        if self._stop_message:
            raise ProviderDown(self._stop_message)
        if self.closed.is_set():
            raise JobStopped("The job was stopped. Run the same command again to resume.")

    def sleep(self, seconds: float) -> None:
        """Sleep, but raise `JobStopped` as soon as the job stops."""
        end = time.monotonic() + seconds
        while (left := end - time.monotonic()) > 0:
            self.raise_if_stopped()
            self.closed.wait(min(POLL_INTERVAL, left))


def map_unordered(
    function: Callable[[Item], Result], items: Iterable[Item], concurrency: int
) -> Iterator[Result]:
    """Call `function` on each item in threads, and yield the results as they finish.

    `items` is read only a little ahead. After an exception, running calls are not waited for.
    """
    # The extra threads prepare their prompts while `concurrency` others wait for the model.
    threads = concurrency + concurrency // 2
    pool = ThreadPoolExecutor(threads)
    pending: set[Future[Result]] = set()
    try:
        for item in items:
            pending.add(pool.submit(function, item))
            if len(pending) >= 2 * threads:
                done, pending = wait(pending, return_when=FIRST_COMPLETED)
                yield from (future.result() for future in done)
        yield from (future.result() for future in as_completed(pending))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
