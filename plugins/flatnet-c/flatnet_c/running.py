"""Compile a header that flatnet wrote, and run it in a process of its own, since the file may have been edited."""

import re
import shutil
import subprocess
import sys
import tempfile
import weakref
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import flatnet
from flatnet_c import int8
from flatnet_c.compiling import build, cannot_run_programs

_DRIVER = """\
#include <stdio.h>
#include "net.h"

int main(void)
{{
    static {real} input[{inputs}], output[{outputs}];
    FILE *rows = fopen("rows", "rb"), *results = fopen("results", "wb");
    while (fread(input, sizeof input, 1, rows)) {{
        {prefix}_forward(input, output);
        fwrite(output, sizeof output, 1, results);
    }}
    return fclose(results) != 0;
}}
"""


def execute(path: Path) -> flatnet.Executable:
    data = path.read_bytes()
    text = data.decode(errors="replace")
    function = re.search(r"^static inline void (\w+)_forward\(const (float|double) \*input", text, re.MULTILINE)
    widths = [re.search(rf"^#define \w+_{side} (\d+)", text, re.MULTILINE) for side in ("INPUTS", "OUTPUTS")]
    if "written by flatnet" not in text[:200] or not function or not widths[0] or not widths[1]:
        raise flatnet.ModelError("It is not a header that flatnet wrote, so flatnet will not compile it.")
    if reason := cannot_run_programs():
        raise flatnet.UnsupportedError(reason)
    program = _Program(data, function[1], function[2], int(widths[0][1]), int(widths[1][1]))
    if levels := re.search(r"each layer's inputs to ([1-9]\d*) levels", text):
        return flatnet.Executable(
            program.forward, program.dtype, approximation=int8.with_rounded_weights, input_levels=int(levels[1])
        )
    return flatnet.Executable(program.forward, program.dtype)


class _Program:
    def __init__(self, header: bytes, prefix: str, real: str, inputs: int, outputs: int) -> None:
        self.dtype = np.dtype(np.float32 if real == "float" else np.float64)
        self._inputs, self._outputs = inputs, outputs
        self._folder = Path(tempfile.mkdtemp(prefix="flatnet-c-"))
        weakref.finalize(self, shutil.rmtree, self._folder, ignore_errors=True)
        driver = _DRIVER.format(prefix=prefix, real=real, inputs=inputs, outputs=outputs)
        self._command = [str(build(self._folder, header, driver, "run.exe"))]
        if sys.platform != "win32":  # A very wide layer's buffers pass the usual limit on the stack.
            self._command = ["sh", "-c", 'ulimit -s "$(ulimit -H -s)"; exec "$0"', *self._command]

    @np.errstate(all="ignore")
    def forward(self, batch: NDArray[Any]) -> NDArray[Any]:
        if batch.shape[1] != self._inputs:
            raise flatnet.ModelError(f"The header takes {self._inputs} inputs, but the network takes {batch.shape[1]}.")
        batch.astype(self.dtype).tofile(self._folder / "rows")
        if status := subprocess.run(self._command, cwd=self._folder, capture_output=True).returncode:
            raise flatnet.PluginError(f"The compiled header ended with the status {status}.")
        return np.fromfile(self._folder / "results", self.dtype).reshape(-1, self._outputs)
