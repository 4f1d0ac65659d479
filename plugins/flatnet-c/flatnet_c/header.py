"""Put a header or a .c file together: the platform's definitions, the network, and what each kind of file adds."""

import textwrap
from typing import Any

import numpy as np
from numpy.typing import NDArray

import flatnet
from flatnet_c import decision, encoder, functions, int8
from flatnet_c.names import identifier, name_lists
from flatnet_c.source import Source
from flatnet_c.statements import CEmitter

ACTIVATIONS = functions.ACTIVATIONS

_FRAMES = 384  # Bytes of stack for registers and calls. The tests hold a Cortex-M4 and an AVR to it.
_TEST_ROWS = 4
_PRIVATE = "static inline "
_DOUBLE_CHECK = """
#if DBL_MANT_DIG < 53
#error "This network is float64, but double has only 32 bits here. Convert it again with --dtype float32."
#endif
"""
_AVR_REACH = 60_000  # Bytes. Its usual reads of flash reach 64 KB, which the program's other tables share.
_AVR_CHECK = """
#ifdef __AVR__
#error "An AVR reads tables only in its first 64 KB of flash. Use --to c-int8, or a smaller network."
#endif
"""
_LOSSY = """
 * Its weights are rounded to 8 bits, and each layer's inputs to {levels} levels or more on either side of zero.
 *"""


def header(network: flatnet.Network, name: str) -> str:
    """Return the text of a header whose names all start with ``name``, made into an identifier."""
    return _text(network, Source(identifier(name), network.dtype), flatnet.sample(network, _TEST_ROWS), None)


def code_and_tables(network: flatnet.Network, *, has_literals: bool) -> tuple[str, dict[str, NDArray[Any]]]:
    """Return a header for the prefix ``net`` with no self-test, and what its tables should hold."""
    source = Source("net", network.dtype, has_literals=has_literals)
    return _text(network, source, None, None), source.tables


def int8_header(network: flatnet.Network, name: str) -> str:
    """Like `header`, with 8-bit weights. It takes and gives float, whatever the network's dtype."""
    evened = int8.evened(network)
    levels = int8.fewest_levels(evened)
    sample = flatnet.sample(int8.with_rounded_weights(network), _TEST_ROWS, input_levels=levels)
    return _text(evened, Source(identifier(name), evened.dtype), sample, levels)


def source_file(network: flatnet.Network, name: str) -> str:
    """Return the text of a .c file that exports its functions, whose names all start with ``name``."""
    source = Source(identifier(name), network.dtype)
    code, _ = _network(network, source, None, linkage="")
    return (
        source.template(
            "source",
            description=network,
            inputs=network.column_count,
            outputs=network.sizes[-1],
            usage=source.fill(encoder.USAGE) if network.encoder else "",
            prototypes=decision.prototypes(source, network),
            network=code,
            decision=decision.functions(source, network),
        )
        + "\n"
    )


def _text(network: flatnet.Network, source: Source, sample: flatnet.Sample | None, levels: int | None) -> str:
    """``levels`` is None unless the weights are to have 8 bits."""
    code, stack = _network(network, source, levels, linkage=_PRIVATE)
    if network.encoder:
        sample = sample and sample._replace(inputs=encoder.as_indexes(network.encoder, sample.inputs))
    return (
        source.template(
            "header",
            description=network,
            lossy=_LOSSY.format(levels=levels) if levels else "",
            flash=source.flash,
            stack=stack,
            frames=_FRAMES,
            usage=source.fill(encoder.USAGE) if network.encoder else "",
            network=code,
            self_test="" if sample is None else _self_test(source, sample),
        )
        + "\n"
    )


def _network(network: flatnet.Network, source: Source, levels: int | None, linkage: str) -> tuple[str, int]:
    """Return all the code up to the forward function, and the bytes of stack that its arrays take."""
    source.include("platform", letter="s" if source.type == "float" else "d")
    emitter = CEmitter(network, source, is_int8=bool(levels))
    buffers = emitter.buffers
    declarations = [f"{source.type} {name}[{source.prefix.upper()}_WHOLE({width})];" for name, width in buffers.items()]
    stack = sum(buffers.values()) * network.dtype.itemsize
    if levels:
        int8.define_kernels(source, network)
        pairs = int8.most_pairs(network)
        declarations += [f"uint32_t pairs[{pairs}];", "float step;"]
        stack += 4 * pairs
    body = "\n".join([*declarations, "long i = 0;", "(void)i;", "", *emitter.statements()])
    raw_forward = ""
    if network.encoder:
        raw_forward = encoder.raw_forward(source, network.encoder, linkage) + "\n"
        stack += network.sizes[0] * network.dtype.itemsize
    code = source.template(
        "network",
        checks=_checks(source),
        inputs=network.column_count,
        includes="#include <stdlib.h>\n#include <string.h>\n" if network.encoder else "",
        linkage=_PRIVATE if network.encoder else linkage,
        function="layers" if network.encoder else "forward",
        raw_forward=raw_forward,
        outputs=network.sizes[-1],
        names=name_lists(network, source.prefix.upper()),
        definitions="\n\n".join(source.definitions.values()),
        body=textwrap.indent(body, "    "),
    )
    return code + "\n", stack


def _checks(source: Source) -> str:
    """Stop the compiler wherever the header would give wrong results."""
    return (_DOUBLE_CHECK if source.type == "double" else "") + (_AVR_CHECK if source.flash > _AVR_REACH else "")


@np.errstate(all="ignore")
def _self_test(source: Source, sample: flatnet.Sample) -> str:
    if not len(sample.inputs):
        return source.fill('#ifdef ${P}_SELF_TEST\n#error "This network overflows on every usual row."\n#endif')
    # The expected outputs are rounded to the header's type as well.
    tolerances = sample.tolerances + np.abs(sample.outputs) * np.finfo(source.dtype).eps
    parts = {"inputs": sample.inputs, "outputs": sample.outputs, "tolerances": tolerances}
    tables = [
        source.spelled_table(f"{source.prefix}_test_{name}", each.astype(source.dtype)) for name, each in parts.items()
    ]
    return source.template("self_test", tables="\n".join(tables), rows=len(sample.inputs))
