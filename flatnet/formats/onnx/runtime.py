"""The one place that imports ONNX Runtime."""

import os
from collections.abc import Mapping

from flatnet.core.arrays import Array
from flatnet.core.cores import default_threads

# ONNX Runtime sends telemetry unless this is set before it loads; its own switch comes too late.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime

_FATAL = 4


class Session:
    """An `InferenceSession` on the CPU that keeps its log to itself, and still works after a fork."""

    def __init__(self, model: bytes | str, threads: int | None = None, *, optimised: bool = True) -> None:
        self._model, self._threads, self._optimised = model, threads, optimised
        self._by_process = {os.getpid(): self._start()}

    def _start(self) -> onnxruntime.InferenceSession:
        options = onnxruntime.SessionOptions()
        options.log_severity_level = _FATAL
        options.intra_op_num_threads = self._threads or default_threads()
        if not self._optimised:
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        return onnxruntime.InferenceSession(self._model, options, providers=["CPUExecutionProvider"])

    def run(self, output: str, inputs: Mapping[str, Array]) -> Array:
        process = os.getpid()
        if process not in self._by_process:
            # The parent's session lost its threads, and closing it would wait for them.
            _orphans.extend(self._by_process.values())
            self._by_process = {process: self._start()}
        result: Array = self._by_process[process].run([output], inputs)[0]
        return result


_orphans: list[object] = []
