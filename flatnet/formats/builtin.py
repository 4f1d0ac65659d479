"""The built-in formats, registered as any plugin's are."""

from flatnet.formats.fann import FannFormat
from flatnet.formats.genann import GenannFormat
from flatnet.formats.json import JsonFormat, JsonListFormat
from flatnet.formats.matlab.genfunction import GenFunctionFormat
from flatnet.formats.matlab.mat import MatFormat
from flatnet.formats.matlab.octave import OctaveFormat
from flatnet.formats.nnet import NnetFormat
from flatnet.formats.npy_and_npz import NpyFormat, NpzFormat
from flatnet.formats.onnx import OnnxFormat
from flatnet.formats.pickle_and_joblib import PickleFormat
from flatnet.formats.raw import RawFormat
from flatnet.formats.safetensors import SafetensorsFormat
from flatnet.formats.text_list import TextFormat
from flatnet.interfaces.format import Format
from flatnet.registry.hooks import hookimpl


@hookimpl
def flatnet_formats() -> list[Format]:
    return [
        JsonFormat(),
        JsonListFormat(),
        TextFormat(),
        NpyFormat(),
        NpzFormat(),
        SafetensorsFormat(),
        PickleFormat(),
        RawFormat(),
        MatFormat(),
        OctaveFormat(),
        GenFunctionFormat(),
        OnnxFormat(),
        NnetFormat(),
        FannFormat(),
        GenannFormat(),
    ]
