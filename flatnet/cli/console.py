"""Data to stdout; messages, errors and progress to stderr."""

import json
import os
import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import wraps
from typing import Any, ParamSpec

import typer

from flatnet.core.errors import FlatnetError
from flatnet.core.wording import printable
from flatnet.plugin.registry import registry

P = ParamSpec("P")

DISAGREE, BAD_INPUT = 1, 2
_COLOURS = {"passed": "green", "fits": "green", "failed": "red", "errored": "red", "skipped": "yellow"}
_STATUS = re.compile(rf"(?:^|(?<=  ))({'|'.join(_COLOURS)})(?=  |$)", re.MULTILINE)
_PATIENCE = 0.5  # Seconds of work before a progress bar appears.


def show(text: object) -> None:
    plain = printable(str(text))
    coloured = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    print(
        _STATUS.sub(lambda word: typer.style(word[0], fg=_COLOURS[word[0]]), plain) if coloured else plain, flush=True
    )


def show_json(data: object) -> None:
    print(json.dumps(data, indent=2, allow_nan=False), flush=True)


def say(text: object) -> None:
    print(printable(str(text)), file=sys.stderr)


def warn_about_plugins() -> None:
    for problem in registry().problems:
        say(f"Warning: {problem}")


def reporting_errors(command: Callable[P, None]) -> Callable[P, None]:
    @wraps(command)
    def reported(*args: P.args, **kwargs: P.kwargs) -> None:
        try:
            command(*args, **kwargs)
        except BrokenPipeError:  # The reader has had enough, as `head` does.
            _discard_stdout()
        except (FlatnetError, MemoryError, OSError) as error:
            if isinstance(error, OSError):
                _discard_stdout()
            say(f"Error: {'There is not enough memory for this.' if isinstance(error, MemoryError) else error}")
            raise typer.Exit(BAD_INPUT) from None

    return reported


def _discard_stdout() -> None:
    """Python would otherwise try again to flush it on the way out, and complain."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


@contextmanager
def progress(title: str, *, wanted: bool = True) -> Iterator[Callable[[int, int | None], None]]:
    """Yield a function of the work done and the total. It draws a bar on a terminal, once the work has proved long."""
    started, bar = time.monotonic(), None
    with ExitStack() as stack:

        def update(done: int, total: int | None) -> None:
            nonlocal bar
            if bar is None and wanted and sys.stderr.isatty() and time.monotonic() - started > _PATIENCE:
                bar = stack.enter_context(_bar())
                bar.add_task(title)
            if bar is not None:
                bar.update(bar.task_ids[0], completed=done, total=total and max(total, done))

        yield update


def _bar() -> Any:
    from rich.console import Console
    from rich.progress import Progress

    return Progress(console=Console(stderr=True), transient=True, redirect_stdout=False, redirect_stderr=False)
