"""Run many jobs on an executor, by default on this machine's cores."""

from collections.abc import Callable, Generator, Iterable
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ThreadPoolExecutor, wait
from itertools import islice
from threading import Event

from mbnma.sampling.threads import available_cores, cancellation

MOST_PENDING = 256  # keeps a cluster busy without holding every job of a long study at once


def completed[Job, Result](
    function: Callable[[Job], Result],
    jobs: Iterable[Job],
    executor: Executor | None = None,
    cores: int | None = None,
) -> Generator[tuple[Job, Result], None, None]:
    """Yield each job with its result, as they finish. Leaving early, as on Ctrl-C, cancels the rest.

    The default executor is a pool of threads: the sampler runs outside Python's lock, and threads have nothing
    to import or copy. Other executors need a function and jobs that can be pickled.
    """
    cancelled = Event()
    pool = executor or ThreadPoolExecutor(
        cores or available_cores(), initializer=cancellation.set, initargs=(cancelled,)
    )
    waiting = iter(jobs)
    pending: dict[Future[Result], Job] = {}
    try:
        while True:
            pending |= {
                pool.submit(function, job): job for job in islice(waiting, MOST_PENDING - len(pending))
            }
            if not pending:
                return
            for future in wait(pending, return_when=FIRST_COMPLETED).done:
                yield pending.pop(future), future.result()
    finally:
        cancelled.set()
        for future in pending:
            future.cancel()
        if executor is None:
            pool.shutdown()
