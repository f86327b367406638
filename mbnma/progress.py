"""One progress bar, on standard error or in a notebook, that leaves nothing behind."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from html import escape
from time import monotonic

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

Update = Callable[[str, float], None]
NOTEBOOK_PAUSE = 0.2  # seconds between updates, each of which is a message to the browser


def progress(shown: bool, log: bool = False) -> AbstractContextManager[Update]:
    """Give a function that takes what is being done and the share that is finished.

    With `log`, each new description becomes a line where standard error is a file, which cannot show a bar.
    """
    console = Console(stderr=True)
    if shown and console.is_jupyter:
        return _in_notebook()
    if shown and console.is_terminal:
        return _in_terminal(console)
    said: set[str] = set()

    def write(description: str, share: float) -> None:
        if shown and log and description not in said:
            said.add(description)
            console.print(f"[{share:4.0%}] {description}", markup=False, highlight=False, soft_wrap=True)

    return nullcontext(write)


@contextmanager
def _in_terminal(console: Console) -> Iterator[Update]:
    columns = (
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.description}", markup=False),
    )
    with Progress(
        *columns, console=console, transient=True, redirect_stdout=False, redirect_stderr=False
    ) as bar:
        task = bar.add_task("", total=1)
        yield lambda description, share: bar.update(task, description=description, completed=share)


@contextmanager
def _in_notebook() -> Iterator[Update]:
    """A plain HTML bar, since that of rich needs ipywidgets and warns without it."""
    from IPython.display import DisplayHandle

    handle, start, last = DisplayHandle(), monotonic(), 0.0
    handle.display({}, raw=True)

    def update(description: str, share: float) -> None:
        nonlocal last
        if monotonic() - last > NOTEBOOK_PAUSE:
            last = monotonic()
            text = f"{share:.0%}, {last - start:.0f} s: {escape(description)}"
            bar = f'<progress value="{share:.3f}"></progress> <span class="tex2jax_ignore mathjax_ignore">{text}</span>'
            handle.update({"text/html": bar}, raw=True)

    try:
        yield update
    finally:
        handle.update({}, raw=True)
