"""ONNX. The libraries behind it are slow to import, so each method imports what it needs."""

from dataclasses import replace
from pathlib import Path

from flatnet.activations.activation import spellable
from flatnet.base.option_names import option
from flatnet.formats.description import with_description
from flatnet.importing.graphs.recipes import PRIMITIVES
from flatnet.interfaces.format import Executable, Format, Reading
from flatnet.network.network import Network
from flatnet.network.operations import NORMALIZATIONS


class OnnxFormat(Format):
    name = "onnx"
    description = "ONNX; reads dense layers, normalisation, residual blocks and encoders"
    suffixes = (".onnx",)
    activations = (*spellable(PRIMITIVES), "softmax", "log_softmax")
    operations = ("dense", "activation", "shift", "scale", "clip", "prelu", *NORMALIZATIONS, "residual")
    keeps_names = keeps_decision = keeps_encoder = True

    def read(self, path: Path, output: str | None = None) -> Reading:
        from flatnet.formats.onnx.front import cut_front
        from flatnet.formats.onnx.ml_agents import output_for, unmask, with_branches
        from flatnet.formats.onnx.onnx_graph import OnnxGraph
        from flatnet.importing.graphs.outputs import read_graph

        graph = OnnxGraph(path)
        branches = unmask(graph)
        output = output_for(output, branches)
        front = cut_front(graph, output)
        reading = with_branches(read_graph(graph, output), branches)
        reading = front.before(reading) if front else reading
        return replace(reading, network=with_description(reading.network, graph.description()))

    def companions(self, path: Path) -> list[Path]:
        from flatnet.formats.onnx.parsing import external_files

        return external_files(path)

    def write(self, network: Network, path: Path) -> None:
        from flatnet.formats.onnx.export import export

        path.write_bytes(export(network))

    def advice(self, network: Network) -> str:
        narrower = f" {option('dtype', 'float32')} narrows it." if network.dtype == "float64" else ""
        if network.encoder:
            return (
                'It takes one input of shape [batch, 1] for each column: text as a string, with "" for a missing '
                f"value, and numbers as {network.dtype}, with NaN.{narrower}"
            )
        return f"It takes {network.dtype} input of shape [batch, {network.sizes[0]}].{narrower}"

    def execute(self, path: Path, output: str | None = None) -> Executable:
        from flatnet.formats.onnx.original import execute

        return execute(path, output)
