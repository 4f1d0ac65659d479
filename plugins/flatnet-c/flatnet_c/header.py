"""Put a header or a .c file together: the platform's definitions, the network, and what each kind of file adds."""

import textwrap
from typing import Any

import numpy as np
from numpy.typing import NDArray

import flatnet
from flatnet_c import decision, encoder, functions
from flatnet_c.integers import record
from flatnet_c.integers.model import ExactModel
from flatnet_c.integers.statements import IntegerEmitter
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
_DISTURBANCES = 32


def header(network: flatnet.Network, name: str) -> str:
    """Return the text of a header whose names all start with ``name``, made into an identifier."""
    source = Source(identifier(name), network.dtype)
    return _text(CEmitter(network, source), flatnet.sample(network, _TEST_ROWS))


def code_and_tables(network: flatnet.Network, *, has_literals: bool) -> tuple[str, dict[str, NDArray[Any]]]:
    """Return a header for the prefix ``net`` with no self-test, and what its tables should hold."""
    source = Source("net", network.dtype, has_literals=has_literals)
    return _text(CEmitter(network, source), None), source.tables


def integer_header(model: ExactModel, name: str, loss: str) -> str:
    """Like `header`, in integers. ``loss`` is what it should say of its error."""
    emitter = IntegerEmitter(model, Source(identifier(name), model.network.dtype))
    return _text(emitter, _integer_sample(model), record.comment(model, loss))


def _integer_sample(model: ExactModel) -> flatnet.Sample:
    """A device may round floats differently, and the integers made of those may then differ by one. Allow for that."""
    sample, random = flatnet.sample(model.network, _TEST_ROWS), np.random.default_rng(0)
    inputs = flatnet.as_inputs(sample.inputs, model.network)
    outputs = model.forward(inputs)

    def disturbed(x: NDArray[Any]) -> NDArray[Any]:
        return np.asarray(x * random.uniform(1 - 2**-10, 1 + 2**-10, x.shape), np.float32)

    others = model.forward(np.tile(inputs, (_DISTURBANCES, 1)), disturbed).reshape(_DISTURBANCES, *outputs.shape)
    tolerances = sample.tolerances + 2 * np.abs(others - outputs).max(axis=0)
    is_finite = np.isfinite(tolerances).all(axis=1)
    return flatnet.Sample(sample.inputs[is_finite], outputs[is_finite], tolerances[is_finite])


def source_file(network: flatnet.Network, name: str) -> str:
    """Return the text of a .c file that exports its functions, whose names all start with ``name``."""
    source = Source(identifier(name), network.dtype)
    code, _ = _network(CEmitter(network, source), linkage="")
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


def _text(emitter: CEmitter, sample: flatnet.Sample | None, lossy: str = "") -> str:
    network, source = emitter.network, emitter.source
    code, stack = _network(emitter, linkage=_PRIVATE)
    if network.encoder:
        sample = sample and sample._replace(inputs=encoder.as_indexes(network.encoder, sample.inputs))
    return (
        source.template(
            "header",
            description=network,
            lossy=lossy,
            flash=source.flash,
            stack=stack,
            frames=_FRAMES,
            usage=source.fill(encoder.USAGE) if network.encoder else "",
            network=code,
            self_test="" if sample is None else _self_test(source, sample),
        )
        + "\n"
    )


def _network(emitter: CEmitter, linkage: str) -> tuple[str, int]:
    """Return all the code up to the forward function, and the bytes of stack that its arrays take."""
    network, source = emitter.network, emitter.source
    statements = emitter.statements()
    body, stack = "\n".join([*emitter.declarations(), "long i = 0;", "(void)i;", "", *statements]), emitter.stack()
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
