"""ONNX's protobuf messages, without the rest of the onnx package.

Writing a model needs only the module that protoc generated. The rest would add a tenth to the onnx backend's start.
"""

import runpy
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

__all__ = ["AttributeProto", "ModelProto", "TensorProto"]

if TYPE_CHECKING or "onnx" in sys.modules:
    from onnx import AttributeProto, ModelProto, TensorProto
else:
    _generated = runpy.run_path(str(Path(find_spec("onnx").origin).with_name("onnx_ml_pb2.py")), run_name="onnx_ml_pb2")
    AttributeProto, ModelProto, TensorProto = (_generated[name] for name in __all__)
