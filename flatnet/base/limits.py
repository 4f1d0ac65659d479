"""Every limit on input, in one place."""

from dataclasses import dataclass

from flatnet.base.errors import LimitError


@dataclass(frozen=True)
class Limit:
    most: int
    unit: str

    def check(self, found: int, subject: str) -> None:
        if found > self.most:
            raise self.exceeded(subject)

    def exceeded(self, subject: str) -> LimitError:
        return LimitError(f"{subject} is past flatnet's limit of {self.most:,} {self.unit}.")


PARAMETERS = Limit(1_000_000_000, "parameters")
LAYERS = Limit(1_000, "layers")
STEPS = Limit(1_000, "steps in a row")
OPERATIONS = Limit(10_000, "operations")
RESIDUAL_DEPTH = Limit(16, "residual blocks within one another")
JSON_DEPTH = Limit(64, "levels of nesting")
PICKLE_DEPTH = Limit(100, "levels of nesting")
PICKLE_INSTRUCTIONS = Limit(2_000_000, "pickle instructions")
TRANSFORMERS = Limit(100, "transformers in a row")
ENCODING_WORK = Limit(2_000_000, "columns, added up over all transformers")
GRAPH_NODES = Limit(100_000, "graph nodes")
GRAPH_VALUES = Limit(50_000_000, "values in a tensor that the graph computes")
PASSED_COLUMNS = Limit(7_000, "columns that pass by a layer or a normalisation of other columns")
GRAPH_WORK = Limit(250_000_000, "values computed while following a graph")
ONNX_BYTES = Limit(2**31 - 2**20, "bytes in one ONNX file (protobuf holds 2 GB)")
FILE_BYTES = Limit(2**33, "bytes in a model that is piped or unpacked")
ROW_BYTES = Limit(2**26, "bytes in one row of a table")
DETECT_WORK = Limit(200_000_000_000, "multiplications in one search")


def unpacked_bytes(packed: int) -> Limit:
    """Weights barely compress, and even 99% zeros pack about a hundredfold."""
    return Limit(min(max(2**27, 200 * packed), FILE_BYTES.most), f"bytes unpacked from a file of {packed:,}")
