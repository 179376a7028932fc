"""Progress bars for terminals and notebooks. A log file gets none."""

import html
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

Update = Callable[[int, int], None]

# Steps that end sooner than this show nothing.
QUIET_SECONDS = 0.3


def progress_bar(description: str) -> AbstractContextManager[Update] | None:
    """A context that gives `update(done, total)`, or None if nobody is watching."""
    if "ipykernel" in sys.modules and sys.modules["IPython"].get_ipython() is not None:
        return _notebook_bar(description)
    if sys.stderr is not None and sys.stderr.isatty():
        return _terminal_bar(description)
    return None


@contextmanager
def _terminal_bar(description: str) -> Iterator[Update]:
    from rich import progress
    from rich.console import Console

    bar = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        refresh_per_second=4,
    )
    task, began = bar.add_task(description), time.monotonic()

    def update(done: int, total: int) -> None:
        bar.update(task, completed=done, total=total)
        if time.monotonic() - began > QUIET_SECONDS:
            bar.start()

    try:
        yield update
    finally:
        if bar.live.is_started:
            bar.stop()


@contextmanager
def _notebook_bar(description: str) -> Iterator[Update]:
    """Plain HTML, because rich needs ipywidgets in a notebook."""
    from IPython.display import HTML, display

    handle: Any = None
    drawn = time.monotonic()

    def update(done: int, total: int) -> None:
        nonlocal handle, drawn
        if time.monotonic() - drawn < QUIET_SECONDS:
            return
        drawn = time.monotonic()
        bar = HTML(f'{html.escape(description)} <progress value="{done}" max="{total}"></progress>')
        handle = handle or display(bar, display_id=True)
        handle.update(bar)

    try:
        yield update
    finally:
        if handle:
            handle.update(HTML(""))
