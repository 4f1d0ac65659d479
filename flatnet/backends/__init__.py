"""The built-in backends, registered as any plugin's are."""

from flatnet.backends.numpy import NumpyBackend
from flatnet.backends.onnx_runtime import OnnxBackend
from flatnet.backends.pure import PureBackend
from flatnet.interfaces.backend import Backend
from flatnet.registry.hooks import hookimpl


@hookimpl
def flatnet_backends() -> list[Backend]:
    return [PureBackend(), NumpyBackend(), OnnxBackend()]
