"""The JavaScript template's `dense` again, with WebAssembly's vectors of 16 bytes. It is five times as fast."""

import re
from typing import Any

import numpy as np

_VECTOR = 16  # Bytes.
ENTRY = 16
"""The bytes for each input in the list of those that are not zero: its value, and where its row of weights is."""


def dense_kernel(dtype: np.dtype[Any]) -> bytes:
    """It takes `dense`'s arguments with addresses for the arrays, and then that of the list."""
    import wasmtime

    size, real = dtype.itemsize, f"f{8 * dtype.itemsize}"
    text = f"""
(module (import "env" "memory" (memory 0))
  (func (export "dense") (param $w i32) (param $x i32) (param $inputs i32) (param $y i32) (param $outputs i32)
      (param $list i32)
    (local $row i32) (local $at i32) (local $end i32) (local $entry i32) (local $done i32) (local $value {real})
    (local $z v128) {" ".join(f"(local $sum{at} v128)" for at in range(8))}
    (local.set $row (i32.mul (local.get $outputs) (i32.const {size})))
    (local.set $at (local.get $w))
    (local.set $end (local.get $list))
    (loop $listing
      ({real}.store (local.get $end) (local.tee $value ({real}.load (local.get $x))))
      (i32.store offset=8 (local.get $end) (local.tee $at (i32.add (local.get $at) (local.get $row))))
      {_advance("end", f"(i32.mul ({real}.ne (local.get $value) ({real}.const 0)) (i32.const {ENTRY}))")}
      {_advance("x", f"(i32.const {size})")}
      (br_if $listing (local.tee $inputs (i32.sub (local.get $inputs) (i32.const 1)))))
    {_tiles(dtype, 8, least=7 * _VECTOR)}
    {_tiles(dtype, 2, least=0)}))
"""
    code = bytes(wasmtime.wat2wasm(text))
    # The last section has only the names above, for debuggers. It starts with 0, its length and then "name".
    return re.sub(rb"\0[\x80-\xff]?[\x01-\x7f]\x04name.*", b"", code, flags=re.DOTALL)


def _tiles(dtype: np.dtype[Any], vectors: int, least: int) -> str:
    """Sum this many vectors of neurons at a time, for as long as more than ``least`` bytes of a row remain."""
    bits = 8 * dtype.itemsize
    lanes = f"f{bits}x{_VECTOR // dtype.itemsize}"

    def for_each(text: str) -> str:
        return " ".join(text.format(sum=f"$sum{at}", offset=f"offset={at * _VECTOR}") for at in range(vectors))

    product = f"({lanes}.mul (local.get $z) (v128.load {{offset}} (local.get $at)))"
    return f"""
    (block $last (loop $tile
      (br_if $last (i32.ge_u (i32.add (local.get $done) (i32.const {least})) (local.get $row)))
      (local.set $at (i32.add (local.get $w) (local.get $done)))
      {for_each("(local.set {sum} (v128.load {offset} (local.get $at)))")}
      (local.set $entry (local.get $list))
      (block $summed (loop $input
        (br_if $summed (i32.eq (local.get $entry) (local.get $end)))
        (local.set $z (v128.load{bits}_splat (local.get $entry)))
        (local.set $at (i32.add (i32.load offset=8 (local.get $entry)) (local.get $done)))
        {for_each(f"(local.set {{sum}} ({lanes}.add (local.get {{sum}}) {product}))")}
        {_advance("entry", f"(i32.const {ENTRY})")}
        (br $input)))
      (local.set $at (i32.add (local.get $y) (local.get $done)))
      {for_each("(v128.store {offset} (local.get $at) (local.get {sum}))")}
      {_advance("done", f"(i32.const {vectors * _VECTOR})")}
      (br $tile)))"""


def _advance(name: str, step: str) -> str:
    return f"(local.set ${name} (i32.add (local.get ${name}) {step}))"
