"""ONNX Runtime, on the very graph that `flatnet convert` writes."""

from flatnet.formats.onnx import OnnxFormat
from flatnet.interfaces.backend import Backend, Forward, in_blocks
from flatnet.network.network import Network

_BLOCK_BYTES, _FEWEST_ROWS = 2**20, 1024  # Larger blocks leave the cache, and the session keeps their memory for good.


class OnnxBackend(Backend):
    name = "onnx"
    description = "ONNX Runtime, on the exported graph"
    activations = OnnxFormat.activations
    operations = OnnxFormat.operations
    takes_steps = True

    def prepare(self, network: Network) -> Forward:
        from flatnet.formats.onnx.export import INPUT, OUTPUT, export
        from flatnet.formats.onnx.session import Session

        session = Session(export(network), self.threads)
        block = max(_FEWEST_ROWS, _BLOCK_BYTES // (max(network.sizes[1:]) * network.dtype.itemsize))
        return in_blocks(lambda batch: session.run(OUTPUT, {INPUT: batch}), block)
