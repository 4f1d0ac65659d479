"""Put a header together: the platform's definitions, a network's tables and statements, and the self-test."""

import textwrap
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

import flatnet
from flatnet_c import dense, encoder, functions, int8
from flatnet_c.names import identifier, name_lists
from flatnet_c.source import Source

ACTIVATIONS = functions.ACTIVATIONS
OPERATIONS = ("dense", *functions.WRITERS)

_FRAMES = 384  # Bytes of stack for registers and calls. The tests hold a Cortex-M4 and an AVR to it.
_TEST_ROWS = 4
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


def _text(network: flatnet.Network, source: Source, sample: flatnet.Sample | None, levels: int | None) -> str:
    """``levels`` is None unless the weights are to have 8 bits."""
    source.include("platform", letter="s" if source.type == "float" else "d")
    buffers = buffer_widths(network)
    declarations = [f"{source.type} {name}[{source.prefix.upper()}_WHOLE({width})];" for name, width in buffers.items()]
    stack = sum(buffers.values()) * network.dtype.itemsize
    if levels:
        int8.define_kernels(source, network)
        pairs = int8.most_pairs(network)
        declarations += [f"uint32_t pairs[{pairs}];", "float step;"]
        stack += 4 * pairs
    statements = list(_statements(network, source, is_int8=bool(levels)))
    body = "\n".join([*declarations, "long i = 0;", "(void)i;", *statements])
    raw_forward = ""
    if network.encoder:
        raw_forward = encoder.raw_forward(source, network.encoder) + "\n"
        stack += network.sizes[0] * network.dtype.itemsize
        sample = sample and sample._replace(inputs=encoder.as_indexes(network.encoder, sample.inputs))
    return (
        source.template(
            "header",
            description=network,
            lossy=_LOSSY.format(levels=levels) if levels else "",
            flash=source.flash,
            stack=stack,
            frames=_FRAMES,
            checks=_checks(source),
            inputs=network.column_count,
            usage=source.fill(encoder.USAGE) if network.encoder else "",
            includes="#include <string.h>\n" if network.encoder else "",
            function="layers" if network.encoder else "forward",
            raw_forward=raw_forward,
            outputs=network.sizes[-1],
            names=name_lists(network, source.prefix.upper()),
            definitions="\n\n".join(source.definitions.values()),
            body=textwrap.indent(body, "    "),
            self_test="" if sample is None else _self_test(source, sample),
        )
        + "\n"
    )


def _checks(source: Source) -> str:
    """Stop the compiler wherever the header would give wrong results."""
    return (_DOUBLE_CHECK if source.type == "double" else "") + (_AVR_CHECK if source.flash > _AVR_REACH else "")


def _statements(network: flatnet.Network, source: Source, *, is_int8: bool) -> Iterator[str]:
    writers: dict[str, Callable[..., Iterator[str]]] = {
        "dense": int8.write_dense if is_int8 else dense.write_dense,
        **functions.WRITERS,
    }
    for stage, sources, target in _placed(network):
        if stage.operation.kind == "dense":
            yield f"\n/* Layer {stage.layer}: {stage.inputs} to {stage.outputs} */"
        yield from writers[stage.operation.kind](source, stage, stage.operation, target, *sources)
        # Layers with 8-bit weights do not fill their buffers as the others do.
        kind = "int8" if is_int8 and stage.operation.kind == "dense" else stage.operation.kind
        source.writers[target] = stage.operation if isinstance(stage.operation, flatnet.Activation) else kind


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


def buffer_widths(network: flatnet.Network) -> dict[str, int]:
    """The length of each array on the stack."""
    widths: dict[str, int] = {}
    for stage, _, target in _placed(network):
        if target != "output":
            widths[target] = max(widths.get(target, 0), stage.outputs)
    return widths


def _placed(network: flatnet.Network) -> Iterator[tuple[flatnet.Stage, list[str], str]]:
    """Name the arrays that each stage reads and writes. Once the last slot is filled for good, it is the output."""
    stages, names = network.stages, {0: "input"}
    last = stages[-1].target
    filled = max(place for place, stage in enumerate(stages) if stage.target == last != stage.sources[-1])
    for place, stage in enumerate(stages):
        sources = [names[slot] for slot in stage.sources]
        names[stage.target] = "output" if stage.target == last and place >= filled else f"buffer{stage.target - 1}"
        yield stage, sources, names[stage.target]
