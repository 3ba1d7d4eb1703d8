"""Progress and the time left: a bar on a terminal, and periodic lines in a pipe or a log."""

import contextlib
import datetime
import sys
import time
from collections.abc import Callable, Iterator

_LINE_INTERVAL_SECONDS = 10


@contextlib.contextmanager
def progress_bar(unit: str) -> Iterator[Callable[[int, int], None]]:
    """Yield a function to call with the completed and the total amount of work, in `unit`."""
    describe = _make_describer(unit)
    if not sys.stderr.isatty():
        last_line_time = time.monotonic()

        def print_line(completed: int, total: int) -> None:
            nonlocal last_line_time
            now = time.monotonic()
            description = describe(completed, total, now)
            if now - last_line_time > _LINE_INTERVAL_SECONDS:
                print(description, file=sys.stderr)
                last_line_time = now

        yield print_line
        return

    from rich.console import Console  # noqa: PLC0415
    from rich.progress import BarColumn, Progress  # noqa: PLC0415

    console = Console(stderr=True)
    bar = Progress(BarColumn(), "{task.description}", console=console, transient=True)
    task = bar.add_task("")

    def update_bar(completed: int, total: int) -> None:
        description = describe(completed, total, time.monotonic())
        bar.update(task, completed=completed, total=total, description=description)
        bar.start()

    try:
        yield update_bar
    finally:
        if bar.live.is_started:
            bar.stop()


def _make_describer(unit: str) -> Callable[[int, int, float], str]:
    # The rate is measured from the second update, which excludes resumed work and compilation.
    first_updates: list[tuple[float, int]] = []

    def describe(completed: int, total: int, now: float) -> str:
        if len(first_updates) < 2:
            first_updates.append((now, completed))
        start_time, start_completed = first_updates[-1]
        description = f"{completed:,} of {total:,} {unit} ({completed / max(total, 1):.0%})"
        if completed <= start_completed:
            return description
        seconds = (total - completed) * (now - start_time) / (completed - start_completed)
        return f"{description}, {datetime.timedelta(seconds=round(seconds))} left"

    return describe
