"""Run an exported header on an emulated Cortex-M4F, Cortex-M0+ or ATmega328P.

The first two need Debian's gcc-arm-none-eabi and libnewlib-arm-none-eabi, and unicorn. The AVR needs gcc-avr, avr-libc
and simavr. Each takes net.h in the current folder.
"""

import re
import subprocess
from pathlib import Path
from typing import NamedTuple

import numpy as np

M4 = ["arm-none-eabi-gcc", "-mcpu=cortex-m4", "-mthumb", "-mfloat-abi=hard", "-mfpu=fpv4-sp-d16", "-O2"]
M0 = ["arm-none-eabi-gcc", "-mcpu=cortex-m0plus", "-mthumb", "-O2"]
AVR = ["avr-gcc", "-mmcu=atmega328p", "-Os"]
_WARNINGS = ["-Wall", "-Wextra", "-Werror"]

_ARM_PROGRAM = """#include "net.h"
long start(const float *input, float *output) {
#ifdef NET_SELF_TEST
    if (!input) return net_self_test();
#endif
    net_forward(input, output);
    return NET_OUTPUTS;
}
"""
_CODE, _ROW, _RESULT, _STACK_TOP, _RETURN = 0x8000, 0x600000, 0x680000, 0x7F0000, 0x10
_PAINT, _PAINTED = b"\xa5", 0x10000

_AVR_PROGRAM = """#include <avr/interrupt.h>
#include <avr/sleep.h>
#include <string.h>
#include "net.h"
extern uint8_t __heap_start;
static const uint32_t rows[] PROGMEM = {ROWS};
static float input[NET_INPUTS], output[NET_OUTPUTS];
static void put(char letter) { loop_until_bit_is_set(UCSR0A, UDRE0); UDR0 = letter; }
static void send(uint32_t word) {
    put('=');
    for (int shift = 28; shift >= 0; shift -= 4) put("0123456789abcdef"[word >> shift & 15]);
    put('\\n');
}
static __attribute__((noinline)) void forward(void) { net_forward(input, output); }
#ifdef NET_SELF_TEST
static __attribute__((noinline)) long self_test(void) { return net_self_test(); }
#else
#define self_test() 0
#endif
int main(void) {
    uint8_t *const top = (uint8_t *)SP, *lowest;
    uint32_t word, ticks = 0;
    TCCR1B = 3; /* A tick every 64 cycles. */
    UCSR0B = 1 << TXEN0;
    for (lowest = &__heap_start; lowest < top; ++lowest) *(volatile uint8_t *)lowest = 0xa5;
    for (unsigned start = 0; start < sizeof rows / sizeof *rows; start += NET_INPUTS) {
        memcpy_P(input, rows + start, sizeof input);
        TCNT1 = 0;
        forward();
        ticks += TCNT1;
        for (int i = 0; i < NET_OUTPUTS; ++i) { memcpy(&word, output + i, 4); send(word); }
    }
    for (lowest = &__heap_start; *lowest == 0xa5; ++lowest) {}
    send(top - lowest + 1);
    send(self_test());
    send(ticks);
    cli();
    sleep_enable();
    sleep_cpu();
}
"""


class Run(NamedTuple):
    outputs: np.ndarray
    stack: int
    """The most bytes that were in use."""
    flash: int
    """The whole program's bytes."""
    tables: int
    """The bytes of the network's own constants, as the linker placed them."""
    static_ram: int
    wrong: int
    """What the self-test returned, or 0 if it is off."""
    instructions: int
    """For one row. On the AVR, they are cycles, to the nearest 64."""


def _tool(compiler, name, *arguments):
    return subprocess.check_output([compiler[0].replace("gcc", name), *arguments, "run.elf"], text=True)


def _built(compiler, program, flags):
    """Return the program's flash, the network's tables, and the RAM that is not stack."""
    Path("run.c").write_text(program)
    subprocess.run([*compiler, *_WARNINGS, *flags, "run.c", "-o", "run.elf", "-lm"], check=True)
    text, data, zeroed = map(int, _tool(compiler, "size").splitlines()[1].split()[:3])
    symbols = [line.split() for line in _tool(compiler, "nm", "--print-size").splitlines()]
    is_table = re.compile(r"net_(layer\d+\w*|\w+_table|(shift|scale|clip|prelu)_\d+)").fullmatch
    return text + data, sum(int(each[1], 16) for each in symbols if is_table(each[-1])), data + zeroed


def on_cortex_m4(rows, *flags):
    return _on_arm(M4, "UC_CPU_ARM_CORTEX_M4", rows, flags)


def on_cortex_m0(rows, *flags):
    return _on_arm(M0, "UC_CPU_ARM_CORTEX_M0", rows, flags)


def _on_arm(compiler, model, rows, flags):
    import unicorn
    from unicorn import arm_const

    linking = ["-nostartfiles", "--specs=nano.specs", "-Wl,--gc-sections,--entry=start", f"-Wl,-Ttext={_CODE:#x}"]
    sizes = _built(compiler, _ARM_PROGRAM, [*linking, *flags])
    subprocess.run(["arm-none-eabi-objcopy", "-O", "binary", "run.elf", "run.bin"], check=True)
    entry = int(re.search(r"(\w+) T start$", _tool(compiler, "nm"), re.MULTILINE)[1], 16)
    core = unicorn.Uc(unicorn.UC_ARCH_ARM, unicorn.UC_MODE_THUMB | unicorn.UC_MODE_MCLASS)
    core.ctl_set_cpu_model(getattr(arm_const, model))
    core.mem_map(0, 0x800000)
    core.mem_write(_CODE, Path("run.bin").read_bytes())
    core.mem_write(_STACK_TOP - _PAINTED, _PAINT * _PAINTED)
    instructions = 0

    def count(*_):
        nonlocal instructions
        instructions += 1

    def call(input_address):
        core.reg_write(arm_const.UC_ARM_REG_R0, input_address)
        core.reg_write(arm_const.UC_ARM_REG_R1, _RESULT)
        core.reg_write(arm_const.UC_ARM_REG_SP, _STACK_TOP)
        core.reg_write(arm_const.UC_ARM_REG_LR, _RETURN + 1)
        core.emu_start(entry + 1, _RETURN)
        return core.reg_read(arm_const.UC_ARM_REG_R0)

    core.hook_add(unicorn.UC_HOOK_CODE, count)
    outputs = []
    for row in np.asarray(rows, "<f4"):
        core.mem_write(_ROW, row.tobytes())
        outputs.append(np.frombuffer(core.mem_read(_RESULT, 4 * call(_ROW)), "<f4"))
    stack, each = len(core.mem_read(_STACK_TOP - _PAINTED, _PAINTED).lstrip(_PAINT)), instructions // len(rows)
    return Run(np.array(outputs), stack, *sizes, call(0) if "-DNET_SELF_TEST" in flags else 0, each)


def on_avr(rows, *flags):
    words = ",".join(map(hex, np.asarray(rows, "<f4").view("<u4").ravel().tolist()))
    sizes = _built(AVR, _AVR_PROGRAM.replace("ROWS", words), ["-std=gnu99", *flags])
    command = ["simavr", "--mcu", "atmega328p", "--freq", "16000000", "run.elf"]
    printed = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, timeout=100, check=True).stdout
    *outputs, stack, wrong, ticks = (int(word, 16) for word in re.findall(rb"=([0-9a-f]{8})", printed))
    return Run(
        np.array(outputs, "<u4").view("<f4").reshape(len(rows), -1), stack, *sizes, wrong, 64 * ticks // len(rows)
    )
