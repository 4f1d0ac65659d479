"""The one place that imports ONNX Runtime."""

import ctypes
import os
from collections.abc import Mapping
from weakref import WeakSet

from flatnet.base.arrays import Array
from flatnet.base.threads import default_threads

# ONNX Runtime sends telemetry unless this is set before it loads; its own switch comes too late.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime

_FATAL = 4


class Session:
    """An `InferenceSession` on the CPU that keeps its log to itself, and still works after a fork."""

    def __init__(self, model: bytes | str, threads: int | None = None, *, optimised: bool = True) -> None:
        self._model, self._threads, self._optimised = model, threads, optimised
        self._session: onnxruntime.InferenceSession | None = self._start()
        _sessions.add(self)

    def _start(self) -> onnxruntime.InferenceSession:
        options = onnxruntime.SessionOptions()
        options.log_severity_level = _FATAL
        options.intra_op_num_threads = self._threads or default_threads()
        if not self._optimised:
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        return onnxruntime.InferenceSession(self._model, options, providers=["CPUExecutionProvider"])

    def run(self, output: str, inputs: Mapping[str, Array]) -> Array:
        if self._session is None:
            self._session = self._start()
        result: Array = self._session.run([output], inputs)[0]
        return result

    def abandon(self) -> None:
        """Never free the parent's session, even at exit: that would wait for threads which a fork does not copy."""
        if self._session is not None:
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(self._session))
            self._session = None


_sessions: WeakSet[Session] = WeakSet()


def _abandon_sessions() -> None:
    for session in _sessions:
        session.abandon()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_abandon_sessions)
