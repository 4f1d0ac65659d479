"""Modules as people write them, through both of PyTorch's ONNX exporters."""

import numpy as np
import onnx
import pytest
import torch
from torch import nn
from torch.nn import functional

import flatnet
from tests.helpers import cli, forward

pytestmark = pytest.mark.filterwarnings("ignore")

WAYS = [(False, opset) for opset in (13, 14, 17, 18, 20)] + [(True, opset) for opset in (18, 20, 23, 25)]


class Formula(nn.Module):
    """A function of the inputs and of some modules, between two linear layers."""

    def __init__(self, function, *parts):
        super().__init__()
        self.first, self.last = nn.Linear(4, 6), nn.Linear(6, 3)
        self.function, self.parts = function, nn.ModuleList(parts)

    def forward(self, rows):
        return self.last(self.function(self.first(rows), *self.parts))


def linear():
    return nn.Linear(6, 6)


def in_turn(x, *parts):
    for part in parts:
        x = part(x)
    return x


def by_hand(x):
    x = (x - x.mean(-1, keepdim=True)) / torch.sqrt(x.var(-1, keepdim=True, unbiased=False) + 1e-3)
    x = 0.5 * x * (1.0 + torch.tanh(x * (2 / np.pi) ** 0.5 * (1.0 + 0.044715 * x * x)))
    x = x * torch.rsqrt(x.to(x.dtype).pow(2).mean(-1, keepdim=True) + 1e-6)
    return functional.normalize(functional.softplus(x, 3))


def blocks(x, norm, widen, narrow, projection, batch_norm):
    x = x + narrow(functional.gelu(widen(norm(x))))
    x = torch.sin(3 * (projection(x) + batch_norm(x).relu())).clamp(-0.5, 0.9).exp()
    return x / x.norm(dim=1, keepdim=True)


def heads(x, first, second):
    x = x.tanh()
    return torch.cat([first(x).clamp(-0.2, 0.3), 2 * second(x)], -1)


# Each under the operations that it must come back as, besides its dense layers, shifts and scales.
MODULES = {
    "gelu gelu_tanh mish softsign softplus selu": lambda: Formula(
        in_turn, nn.GELU(), linear(), nn.GELU("tanh"), nn.Mish(), linear(), nn.Softsign(), nn.Softplus(), nn.SELU()
    ),
    "layer_norm silu layer_norm prelu relu6": lambda: Formula(
        in_turn, nn.LayerNorm(6), nn.SiLU(), nn.LayerNorm(6, 1e-3, False), nn.PReLU(6), linear(), nn.ReLU6()
    ),
    "layer_norm gelu_tanh rms_norm softplus l2_norm": lambda: Formula(by_hand),
    "layer_norm gelu residual relu residual sin clip exp l2_norm": lambda: Formula(
        blocks, nn.LayerNorm(6), nn.Linear(6, 9), nn.Linear(9, 6), linear(), nn.BatchNorm1d(6)
    ),
    "tanh clip": lambda: Formula(heads, nn.Linear(6, 4), nn.Linear(6, 2)),
}


def exported(module, dynamo, opset, dtype, is_dynamic):
    torch.manual_seed(0)
    for parameter in module.parameters():
        nn.init.normal_(parameter, 0, 0.4)
    module, rows = module.to(dtype).eval(), torch.randn(7, 4, dtype=dtype)
    dynamic = {"dynamic_shapes": [{0: "n"}]} if dynamo else {"input_names": ["x"], "dynamic_axes": {"x": {0: "n"}}}
    torch.onnx.export(module, (rows,), "m.onnx", dynamo=dynamo, opset_version=opset, **dynamic if is_dynamic else {})
    network = flatnet.load("m.onnx")
    tolerance = 2e-5 if dtype == torch.float32 else 1e-6  # Even in float64, the file holds epsilon as a float32.
    np.testing.assert_allclose(forward(network, rows), module(rows).detach(), atol=tolerance)
    cli("verify", "m.onnx", "--backend", "numpy")
    names = (each.operation if each.operation.kind == "activation" else each.operation.kind for each in network.stages)
    return " ".join(name for name in names if name not in ("dense", "shift", "scale"))


@pytest.mark.parametrize(("dynamo", "opset"), WAYS)
@pytest.mark.parametrize("kinds", MODULES)
def test_every_way_to_export(kinds, dynamo, opset):
    assert exported(MODULES[kinds](), dynamo, opset, torch.float32, is_dynamic=opset in (13, 18, 23)) == kinds


@pytest.mark.parametrize(("dynamo", "opset"), [(False, 13), (True, 18)])
@pytest.mark.parametrize("kinds", MODULES)
def test_float64(kinds, dynamo, opset):
    module = MODULES[kinds]()
    if dynamo and module.function is by_hand:
        # This exporter rounds Python's numbers to float32, so the file's GELU is 1e-8 away from the real one.
        with pytest.raises(flatnet.UnsupportedError):
            exported(module, dynamo, opset, torch.float64, is_dynamic=True)
        constants = [onnx.numpy_helper.to_array(tensor).tolist() for tensor in onnx.load("m.onnx").graph.initializer]
        assert float(np.float32(0.044715)) in constants
    else:
        assert exported(module, dynamo, opset, torch.float64, is_dynamic=True) == kinds


@pytest.mark.parametrize("opset", [18, 23])
def test_rms_norm_which_only_the_newer_exporter_writes(opset):
    assert exported(Formula(in_turn, nn.RMSNorm(6)), True, opset, torch.float32, is_dynamic=True) == "rms_norm"


@pytest.mark.parametrize(("dynamo", "opset"), [(False, 13), (True, 20)])
@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: functional.glu(torch.cat([x, x.tanh()], 1)), "Mul node .* gate"),
        (lambda x: x * x.flip(1).sigmoid(), "Mul node .* gate"),
        (lambda x: (x - x.mean(1, keepdim=True)) / x.std(1, keepdim=True), "is not part of|combines two paths"),
        (lambda x: x - x.mean(0, keepdim=True), "mixes the rows"),
    ],
)
def test_what_is_refused(function, message, dynamo, opset):
    with pytest.raises(flatnet.UnsupportedError, match=message):
        exported(Formula(function), dynamo, opset, torch.float32, is_dynamic=True)
