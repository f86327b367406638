"""What the sampler's threads need to know of their surroundings."""

import os
from contextvars import ContextVar
from threading import Event

# Ctrl-C reaches only the main thread. Whoever runs fits in other threads stops them through this event.
cancellation: ContextVar[Event | None] = ContextVar("cancellation", default=None)


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def stop_if_cancelled() -> None:
    if (event := cancellation.get()) and event.is_set():
        raise InterruptedError
