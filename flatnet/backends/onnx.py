"""ONNX Runtime, on the very graph that `flatnet convert` writes."""

from flatnet.core.network import Network
from flatnet.formats.onnx import OnnxFormat
from flatnet.plugin.backend import Backend, Forward


class OnnxBackend(Backend):
    name = "onnx"
    description = "ONNX Runtime, on the exported graph"
    activations = OnnxFormat.activations
    operations = OnnxFormat.operations
    takes_steps = True

    def prepare(self, network: Network) -> Forward:
        from flatnet.formats.onnx.export import INPUT, OUTPUT, export
        from flatnet.formats.onnx.runtime import Session

        session = Session(export(network), self.threads)
        return lambda batch: session.run(OUTPUT, {INPUT: batch})
