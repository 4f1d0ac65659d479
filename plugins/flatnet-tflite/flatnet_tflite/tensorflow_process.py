"""Start TensorFlow in a process of its own, and put requests to it."""

import os
import pickle
import subprocess
import sys
import threading
import weakref
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, cast

_WORKER = Path(__file__).with_name("tensorflow_worker.py")
_IDLE_SECONDS = 10
_idle: dict[int, TensorFlowProcess] = {}
"""Under the id of the process that started it, since a fork must not share its pipes."""


class TensorFlowError(Exception):
    """What TensorFlow said when it failed."""


class TensorFlowProcess:
    """It ends when nothing refers to it any more."""

    def __init__(self) -> None:
        # A GPU may multiply float32 with fewer bits.
        settings = {"PYTHONPATH": os.pathsep.join(filter(None, sys.path)), "CUDA_VISIBLE_DEVICES": "-1"}
        self._process = process = subprocess.Popen(
            [sys.executable, "-P", str(_WORKER)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | settings,
        )
        self._requests, self._replies = cast(IO[bytes], process.stdin), cast(IO[bytes], process.stdout)
        weakref.finalize(self, _end, process)

    @property
    def is_running(self) -> bool:
        return self._process.poll() is None

    def ask(self, method: str, *arguments: Any) -> Any:
        """What is unpickled here is the worker's own output, and never part of the model."""
        try:
            pickle.dump((method, *arguments), self._requests)
            self._requests.flush()
            outcome, result = pickle.load(self._replies)
        except EOFError, BrokenPipeError, pickle.UnpicklingError:
            raise TensorFlowError("It crashed.") from None
        if outcome != "done":
            raise TensorFlowError(" ".join(result.split()))
        return result


def leave_idle(process: TensorFlowProcess) -> None:
    """TensorFlow takes seconds to start, and a model that was just read is often run next. So keep it for a moment."""
    _idle[os.getpid()] = process
    timer = threading.Timer(_IDLE_SECONDS, _idle.clear)
    timer.daemon = True
    timer.start()


def take_idle() -> TensorFlowProcess | None:
    """In a terminal, Ctrl-C ends an idle process too."""
    process = _idle.pop(os.getpid(), None)
    return process if process and process.is_running else None


def _end(process: subprocess.Popen[bytes]) -> None:
    with suppress(BrokenPipeError), process:  # Which closes the pipes, and waits.
        process.kill()
