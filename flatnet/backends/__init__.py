"""The built-in backends, registered as any plugin's are."""

from flatnet.backends.numpy import NumpyBackend
from flatnet.backends.onnx import OnnxBackend
from flatnet.backends.pure import PureBackend
from flatnet.plugin.backend import Backend
from flatnet.plugin.hooks import hookimpl


@hookimpl
def flatnet_backends() -> list[Backend]:
    return [PureBackend(), NumpyBackend(), OnnxBackend()]
