"""Progress bars, which appear only on a terminal and only after a delay."""

import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

lazy from rich.console import Console
lazy from rich.progress import Progress

from bayeskit._runtime.progress import show_progress

DISPLAY_DELAY_SECONDS = 1.0


@contextmanager
def show_terminal_progress() -> Iterator[None]:
    """Show the progress of work inside the block, if stderr is a terminal."""
    if not sys.stderr.isatty():
        yield
        return
    display = _ProgressBars()
    try:
        with show_progress(display):
            yield
    finally:
        display.hide_bars()


class _ProgressBars:
    """One bar per running task. With no task they are hidden, so that results print cleanly."""

    def __init__(self) -> None:
        console = Console(stderr=True, soft_wrap=True)
        self._progress = Progress(console=console, transient=True, redirect_stdout=False)
        self._timer: threading.Timer | None = None

    def __call__[T](self, steps: Iterable[T], total: int, description: str) -> Iterator[T]:
        if self._timer is None:
            self._timer = threading.Timer(DISPLAY_DELAY_SECONDS, self._progress.start)
            self._timer.start()
        task = self._progress.add_task(description, total=total if total > 1 else None)
        try:
            for step in steps:
                yield step
                self._progress.advance(task)
        finally:
            self._progress.remove_task(task)
            if not self._progress.tasks:
                self.hide_bars()

    def hide_bars(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer.join()
            self._timer = None
        if self._progress.live.is_started:
            self._progress.stop()
