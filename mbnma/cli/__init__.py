"""The `mbnma` command."""

import gc
import os
import signal
import sys
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from mbnma.cli.arguments import read_request
from mbnma.cli.messages import in_options, say
from mbnma.errors import MbnmaError, PriorError

__all__ = ["main"]

DONE, BAD_INPUT, NOT_CONVERGED, INTERRUPTED, PIPE_CLOSED = 0, 2, 3, 130, 141
_GRACE = 2.0  # seconds in which an interrupted command may tidy up


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, by default that of `sys.argv`, and return its exit code."""
    gc.set_threshold(100_000)  # else a tenth of a short run goes to searching the libraries' new objects
    try:
        with _stopping_promptly(), warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: say(f"warning: {message}")
            request = read_request(sys.argv[1:] if argv is None else argv)
            from mbnma.cli.commands import run  # after the arguments, so that --help waits for nothing

            return DONE if run(request) else NOT_CONVERGED
    except MbnmaError as error:
        say(f"mbnma: error: {error if isinstance(error, PriorError) else in_options(str(error))}")
        return BAD_INPUT
    except KeyboardInterrupt:
        say("mbnma: interrupted")
        return INTERRUPTED
    except BrokenPipeError:
        return PIPE_CLOSED


@contextmanager
def _stopping_promptly() -> Iterator[None]:
    """End the process soon after Ctrl-C, even if a library swallows the interrupt or a thread is slow to stop."""
    if threading.current_thread() is not threading.main_thread() or (
        signal.getsignal(signal.SIGINT) is not signal.default_int_handler
    ):
        yield
        return
    deadline = threading.Timer(_GRACE, os._exit, [INTERRUPTED])

    def interrupt(*_: object) -> None:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        deadline.start()
        raise KeyboardInterrupt

    signal.signal(signal.SIGINT, interrupt)
    try:
        yield
    finally:
        deadline.cancel()
        signal.signal(signal.SIGINT, signal.default_int_handler)
        if deadline.ident:  # whatever a library has turned the interrupt into
            raise KeyboardInterrupt
