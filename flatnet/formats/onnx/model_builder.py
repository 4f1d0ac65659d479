"""An ONNX model as it is being written: its nodes, its constants and their names."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from onnx import ModelProto, TensorProto, helper

from flatnet.base.arrays import FLOAT32, DType
from flatnet.importing.graphs.recipes import PRODUCER

OPSET, IR_VERSION = 13, 7
ML_DOMAIN = "ai.onnx.ml"


class ModelBuilder:
    def __init__(self, dtype: DType, taken: Iterable[str]) -> None:
        """No tensor will get one of the ``taken`` names."""
        self.dtype = dtype
        self.element = TensorProto.FLOAT if dtype == FLOAT32 else TensorProto.DOUBLE
        self.model = ModelProto(ir_version=IR_VERSION, producer_name=PRODUCER)
        self.model.opset_import.add(domain="", version=OPSET)
        self.model.graph.name = "mlp"
        self.scope = ""
        """What the names of new nodes and constants start with."""
        self._taken = set(taken)
        self._uses: Counter[str] = Counter()
        self._numbers: dict[float, str] = {}

    def use_domain(self, domain: str, version: int) -> None:
        imports = self.model.opset_import
        entry = next((each for each in imports if each.domain == domain), None) or imports.add(domain=domain)
        entry.version = max(entry.version, version)
        self.model.ir_version = max(IR_VERSION, helper.find_min_ir_version_for(list(imports)))

    def port(self, ports: Any, name: str, width: int, element: int) -> None:
        tensor = ports.add(name=name).type.tensor_type
        tensor.elem_type = element
        tensor.shape.dim.add(dim_param="batch")
        tensor.shape.dim.add(dim_value=width)

    def constant(self, label: str, values: ArrayLike, dtype: DTypeLike | None = None) -> str:
        array = np.asarray(values, np.dtype(dtype or self.dtype).newbyteorder("<"))
        name, element = (
            self.free_name(f"{self.scope}.{label}"),
            helper.np_dtype_to_tensor_dtype(np.dtype(array.dtype.name)),
        )
        self.model.graph.initializer.add(name=name, dims=array.shape, data_type=element, raw_data=array.tobytes())
        return name

    def node(self, operator: str, *operands: str | float, label: str = "", **attributes: Any) -> str:
        """An operator outside the standard domain has its domain in front."""
        domain, _, operator = operator.rpartition(".")
        inputs = [operand if isinstance(operand, str) else self._number(operand) for operand in operands]
        if operator.startswith("Reduce"):
            attributes["axes"] = [-1]
        name = self.free_name(f"{self.scope}.{label or operator.lower()}")
        fields = [helper.make_attribute(key, value) for key, value in sorted(attributes.items())]
        self.model.graph.node.add(
            op_type=operator, domain=domain or None, input=inputs, output=[name], name=name, attribute=fields
        )
        return name

    def _number(self, value: float) -> str:
        if value not in self._numbers:
            self._numbers[value] = self.constant("constant", value)
        return self._numbers[value]

    def free_name(self, wanted: str) -> str:
        name = wanted
        while name in self._taken:
            self._uses[wanted] += 1
            name = f"{wanted}_{self._uses[wanted] + 1}"
        self._taken.add(name)
        return name
