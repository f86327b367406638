"""One progress bar, on standard error or in a notebook, that leaves nothing behind."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

Update = Callable[[str, float], None]


@contextmanager
def progress(shown: bool, log: bool = False) -> Iterator[Update]:
    """Yield a function that takes what is being done and the share that is finished.

    With `log`, each new description becomes a line where standard error is a file, which cannot show a bar.
    """
    console = Console(stderr=True)
    live = shown and (console.is_terminal or console.is_jupyter)
    if not live:
        said: set[str] = set()

        def write(description: str, share: float) -> None:
            if shown and log and description not in said:
                said.add(description)
                console.print(f"[{share:4.0%}] {description}", markup=False, highlight=False, soft_wrap=True)

        yield write
        return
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
