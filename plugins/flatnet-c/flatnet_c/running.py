"""Compile a header that flatnet wrote, and run it in a process of its own, since the file may have been edited."""

import re
import shutil
import subprocess
import sys
import tempfile
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import flatnet
from flatnet_c.compiling import build, cannot_run_programs, writing_temporary_files
from flatnet_c.integers import record

_DRIVER = """\
#include <stdio.h>
#include <stdlib.h>
#include "net.h"

int main(int count, char **arguments)
{{
    const long rows = count > 1 ? atol(arguments[1]) : 0;
    {real} *inputs = ({real} *)calloc(rows * {inputs} + 1, sizeof *inputs);
    {real} *outputs = ({real} *)calloc(rows * {outputs} + 1, sizeof *outputs);
    FILE *file = fopen("rows", "rb"), *results = fopen("results", "wb"), *predictions = fopen("predictions", "wb");
    long row;
    if (!inputs || !outputs) return 1;
    for (row = 0; row < rows; ++row) {{
        {real} *input = inputs + row * {inputs};
        if (fread(input, sizeof *input, {inputs}, file) != {inputs}) return 1;
{look_ups}{each_row}    }}
{all_rows}    fwrite(outputs, sizeof *outputs, rows * {outputs}, results);
    free(inputs);
    free(outputs);
    return (fclose(results) | fclose(predictions)) != 0;
}}
"""
_FORWARD = "        {prefix}_forward(input, outputs + row * {outputs});\n"
_BATCH = "    {prefix}_forward_batch(inputs, outputs, rows);\n"
_ENCODED = """\
        {{
            {real} encoded[{width}];
            {prefix}_encode(input, encoded);
            fwrite(encoded, sizeof encoded, 1, predictions);
        }}
"""
# Each prediction is a line: its numbers, or its label's bytes in hexadecimal.
_NUMBERS = """\
        {{
            long parts[{PREFIX}_PREDICTIONS], at;
            {prefix}_predict(input, parts);
            for (at = 0; at < {PREFIX}_PREDICTIONS; ++at) fprintf(predictions, "%ld ", parts[at]);
            fputc('\\n', predictions);
        }}
"""
_LABEL = """\
        {{
            long number;
            const char *label;
            {prefix}_predict(input, &number);
            if (!(label = {prefix}_label(number))) fputs("-1", predictions);
            while (label && *label) fprintf(predictions, "%02x", (unsigned char)*label++);
            fputc('\\n', predictions);
        }}
"""
# After a row's numbers, the file has each of its texts: the length, and then the bytes.
_LOOK_UP = """\
        {{
            uint32_t length;
            char *text;
            if (!fread(&length, sizeof length, 1, file) || !(text = (char *)calloc(length + 1, 1))) return 1;
            if (fread(text, 1, length, file) != length) return 1;
            input[{column}] = {prefix}_category({column}, text);
            free(text);
        }}
"""


def execute(path: Path) -> flatnet.Executable:
    data = path.read_bytes()
    text = data.decode(errors="replace")
    function = re.search(r"^(?:static inline )?void (\w+)_forward\(const (float|double) \*input", text, re.MULTILINE)
    widths = [re.search(rf"^#define \w+_{side} (\d+)", text, re.MULTILINE) for side in ("INPUTS", "OUTPUTS")]
    if "written by flatnet" not in text or not function or not widths[0] or not widths[1]:
        raise flatnet.ModelError("It is not a header that flatnet wrote, so flatnet will not compile it.")
    if reason := cannot_run_programs():
        raise flatnet.UnsupportedError(reason)
    texts = list(map(int, re.findall(r"^#define \w+_CATEGORIES_(\d+) \{", text, re.MULTILINE)))
    program = _Program(data, function[1], function[2], int(widths[0][1]), int(widths[1][1]), texts)
    if record.is_lossy(text):
        is_for_own_rows = record.is_for_own_rows(text)
        return flatnet.Executable(
            program.forward, program.dtype, is_lossy=True, is_for_own_rows=is_for_own_rows, encode=program.encode
        )
    return flatnet.Executable(program.forward, program.dtype, answers=program.answers if program.is_source else None)


class _Program:
    """The header, built twice: as the plain C that a microcontroller runs, and with this machine's vectors."""

    def __init__(self, header: bytes, prefix: str, real: str, inputs: int, outputs: int, texts: list[int]) -> None:
        """``texts`` are the columns that hold text."""
        self.dtype = np.dtype(np.float32 if real == "float" else np.float64)
        self._inputs, self._outputs, self._texts = inputs, outputs, texts
        with writing_temporary_files():
            folder = Path(tempfile.mkdtemp(prefix="flatnet-c-"))
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        look_ups = "".join(_LOOK_UP.format(prefix=prefix, column=column) for column in texts)
        self.is_source, predicts, self._has_labels = (
            bool(re.search(rf"^\w[\w *]*{prefix}_{name}\(".encode(), header, re.MULTILINE))
            for name in ("forward_batch", "predict", "label")
        )
        listed = re.search(rb"^#define \w+_INPUT_NAMES \{[^\n]*\n((?: *\".*\n)*)", header, re.MULTILINE)
        texts_listed = re.findall(rb'"((?:[^"\\]|\\[0-7]{3})*)"', listed[1]) if listed else []
        self._names = [
            each.decode("unicode_escape").encode("latin-1").decode(errors="replace") for each in texts_listed
        ]
        self._has_parts = b"one for each part" in header
        each_row = ("" if self.is_source else _FORWARD) + (_LABEL if self._has_labels else _NUMBERS if predicts else "")
        encoded = re.search(rb"inputs\[(\d+)\];\s+long i;\s+if \(\w+_encode\(", header)
        if encoded and not self.is_source:
            each_row += _ENCODED.replace("{width}", encoded[1].decode())
        names = {"prefix": prefix, "PREFIX": prefix.upper(), "real": real, "inputs": inputs, "outputs": outputs}
        calls = {"each_row": each_row.format(**names), "all_rows": _BATCH.format(**names) if self.is_source else ""}
        driver = _DRIVER.format(look_ups=look_ups, **calls, **names)

        def built(flags: list[str]) -> Path:
            return build(Path(tempfile.mkdtemp(dir=folder)), header, driver, "run.exe", *flags)

        with ThreadPoolExecutor() as pool:
            self._builds = list(pool.map(built, [[f"-D{prefix.upper()}_PORTABLE"], []]))

    @np.errstate(all="ignore")
    def forward(self, batch: NDArray[Any]) -> NDArray[Any]:
        """The two builds take the rows in turns, so that both are checked."""
        if batch.shape[1] != self._inputs:
            raise flatnet.ModelError(f"The header takes {self._inputs} inputs, but the network takes {batch.shape[1]}.")
        outputs = np.empty((len(batch), self._outputs), self.dtype)
        for turn, program in enumerate(self._builds):
            outputs[turn::2] = self._run(program, batch[turn::2])
        return outputs

    def encode(self, batch: NDArray[Any]) -> NDArray[Any]:
        """A header predicts nothing, so its driver writes the encoder's results in their place."""
        self._run(program := self._builds[0], batch)
        return np.fromfile(program.parent / "predictions", self.dtype).reshape(len(batch), -1)

    def answers(self, batch: NDArray[Any]) -> flatnet.Answers:
        scores, predictions = self.forward(batch), [None] * len(batch)
        for turn, program in enumerate(self._builds):
            if lines := (program.parent / "predictions").read_text().splitlines():
                predictions[turn::2] = map(self._prediction, lines)
        return flatnet.Answers(scores, predictions, self._names)

    def _prediction(self, line: str) -> Any:
        if self._has_labels and line != "-1":
            return bytes.fromhex(line).decode(errors="replace")
        numbers = [None if word == "-1" else int(word) for word in line.split()]
        return numbers if self._has_parts else numbers[0]

    def _run(self, program: Path, rows: NDArray[Any]) -> NDArray[Any]:
        command = [str(program), str(len(rows))]
        if sys.platform != "win32":  # A very wide layer's buffers pass the usual limit on the stack.
            command = ["sh", "-c", 'ulimit -s "$(ulimit -H -s)"; exec "$0" "$1"', *command]
        (program.parent / "rows").write_bytes(self._as_bytes(rows))
        if status := subprocess.run(command, cwd=program.parent, capture_output=True).returncode:
            raise flatnet.PluginError(f"The compiled header ended with the status {status}.")
        return np.fromfile(program.parent / "results", self.dtype).reshape(-1, self._outputs)

    def _as_bytes(self, rows: NDArray[Any]) -> bytes:
        if not self._texts:
            return rows.astype(self.dtype).tobytes()
        numbers, parts = rows.copy(), []
        numbers[:, self._texts] = 0
        for own, cells in zip(numbers.astype(self.dtype), rows[:, self._texts], strict=True):
            texts = [str(cell).encode() for cell in cells]
            parts += [own.tobytes(), *(np.uint32(len(text)).tobytes() + text for text in texts)]
        return b"".join(parts)
