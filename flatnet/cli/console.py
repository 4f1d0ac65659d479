"""Data to stdout; messages, errors and progress to stderr."""

import json
import os
import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import wraps
from typing import Any, ParamSpec, Protocol, TextIO

import typer

import flatnet
from flatnet.base.option_names import for_the_shell
from flatnet.base.wording import printable

P = ParamSpec("P")

DISAGREE, BAD_INPUT = 1, 2
_COLOURS = {"passed": "green", "fits": "green", "failed": "red", "errored": "red", "skipped": "yellow"}
_STATUS = re.compile(rf"(?:^|(?<=  ))({'|'.join(_COLOURS)})(?=  |$)", re.MULTILINE)
_PATIENCE = 0.5  # Seconds of work before a progress bar appears.


class _Report(Protocol):
    def to_json(self) -> dict[str, Any]: ...


def show(text: object) -> None:
    plain = printable(str(text))
    if sys.stdout.isatty() and not os.environ.get("NO_COLOR"):
        plain = _STATUS.sub(lambda word: typer.style(word[0], fg=_COLOURS[word[0]]), plain)
    _print_result(plain)


def show_report(report: _Report, as_json: bool) -> None:
    if as_json:
        _print_result(json.dumps(report.to_json(), indent=2, allow_nan=False))
    else:
        show(report)


def say(text: object) -> None:
    _print(printable(str(text)), sys.stderr)


def _print_result(text: str) -> None:
    try:
        _print(text, sys.stdout)
    except OSError as error:
        raise flatnet.FileError(f"Cannot write standard output: {error.strerror or error}.") from error


def _print(text: str, stream: TextIO) -> None:
    try:
        print(text, file=stream, flush=True)
    except BrokenPipeError:  # Nobody is reading, but the command must still finish and give its true exit code.
        _discard(stream)


def warn_about_plugins() -> None:
    for problem in flatnet.plugins().problems:
        say(f"Warning: {problem}")


def reporting_errors[**P](command: Callable[P, None]) -> Callable[P, None]:
    @wraps(command)
    def guarded(*args: P.args, **kwargs: P.kwargs) -> None:
        try:
            with for_the_shell():
                command(*args, **kwargs)
        except BrokenPipeError:  # The reader of the rows has had enough, as `head` does.
            _discard(sys.stdout)
        except flatnet.ConversionError as error:
            say(error)
            raise typer.Exit(DISAGREE) from None
        except (flatnet.FlatnetError, MemoryError, OSError) as error:
            try:
                sys.stdout.flush()
            except OSError:
                _discard(sys.stdout)
            say(f"Error: {'There is not enough memory for this.' if isinstance(error, MemoryError) else error}")
            raise typer.Exit(BAD_INPUT) from None

    return guarded


def _discard(stream: TextIO) -> None:
    """Python would otherwise try again to flush it on the way out, and complain."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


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
