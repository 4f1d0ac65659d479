import io
import multiprocessing
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from torch import nn

import flatnet
import flatnet.testing
from tests.fuzzing import FACTOR, damaged, is_foreseen
from tests.helpers import (
    XOR_FILE,
    XOR_INPUTS,
    assert_within_rounding,
    cli,
    forward,
    general_networks,
    make,
    process,
    rows_for,
)

STATED = {"activation": "tanh", "output_activation": "identity"}
ROWS = torch.randn(7, 4, generator=torch.Generator().manual_seed(0))


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def mlp(depth=7, last=2):
    return nn.Sequential(*(part for _ in range(depth) for part in (nn.Linear(4, 4), nn.Tanh())), nn.Linear(4, last))


def assert_matches(network, module):
    np.testing.assert_allclose(forward(network, ROWS), module.eval()(ROWS).detach(), atol=2e-6)


def load(saved, **options):
    torch.save(saved, "model.pt")
    return flatnet.load("model.pt", **STATED, **options)


def test_conforms():
    flatnet.testing.assert_conforms("torch")


def test_torch_is_imported_only_when_used():
    program = f"import sys, flatnet.cli; flatnet.cli.app(['run', '{XOR_FILE}', '{XOR_INPUTS}'], standalone_mode=False)"
    assert process(
        f"{program}; print('flatnet_torch' in sys.modules, 'torch' in sys.modules)", python=["-c"]
    ).stdout.endswith("True False\n")


def test_a_vector_a_list_and_a_state_dict():
    module = mlp()
    vector, sizes = nn.utils.parameters_to_vector(module.parameters()), [4] * 8 + [2]
    assert_matches(flatnet.Network.from_flat(sizes, vector, **STATED), module)
    assert_matches(load(vector, sizes=sizes), module)
    assert_matches(load(list(module.parameters()), sizes=sizes), module)
    assert_matches(load(module.state_dict()), module)
    assert_matches(load(module.bfloat16().state_dict()), module.float())
    torch.save(module.state_dict(), "old.pth", _use_new_zipfile_serialization=False)
    assert_matches(flatnet.load("old.pth", **STATED), module)
    assert "does not guess" in cli("inspect", "old.pth", status=2).stderr


def test_a_checkpoint_with_several_stacks():
    agent = nn.ModuleDict({"actor": mlp(1, 4), "critic": mlp(2, 1)})
    optimiser = torch.optim.Adam(agent.parameters())
    agent.actor(ROWS).sum().backward()
    optimiser.step()
    checkpoint = {"epoch": 3, "model": agent.state_dict(), "optimiser": optimiser.state_dict()}
    with pytest.raises(flatnet.UnsupportedError, match=r"Give key='model\.actor' to"):
        load(checkpoint)
    with pytest.raises(flatnet.ModelError, match="several stacks"):
        load(checkpoint, key="model")
    assert_matches(load(checkpoint, key="model.critic"), agent.critic)


def test_batch_norm_statistics_are_not_ignored():
    with pytest.raises(flatnet.UnsupportedError, match="running_mean"):
        load(nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.Linear(4, 2)).state_dict())


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("unpickled"),)


def test_pickled_objects_are_refused_with_advice():
    with pytest.raises(flatnet.UnsupportedError, match="state_dict"):
        load(Trap())
    assert not Path("unpickled").exists()


def test_a_damaged_file():
    load(mlp().state_dict())
    Path("cut.pt").write_bytes(Path("model.pt").read_bytes()[:900])
    with pytest.raises(flatnet.ModelError, match=r"cut\.pt"):
        flatnet.load("cut.pt", **STATED)


def test_without_the_plugin_the_message_names_it(monkeypatch):
    load(mlp().state_dict())
    monkeypatch.setenv("FLATNET_DISABLE_PLUGINS", "flatnet-torch")
    assert "plugin flatnet-torch" in process("inspect", "model.pt", status=2).stderr


@given(general_networks())
def test_the_backend_takes_any_operations(network):
    rows = rows_for(network)
    assert_within_rounding(flatnet.prepare(network, "torch")(rows), network, rows)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("dynamo", [False, True])
def test_pytorchs_own_onnx_exports_import(dynamo):
    class Policy(nn.Module):
        def __init__(self):
            super().__init__()
            self.norm = nn.BatchNorm1d(4)
            self.body = nn.Sequential(
                mlp(1, 4), nn.SiLU(), nn.Dropout(), nn.Linear(4, 4), self.norm, nn.ELU(), nn.Linear(4, 6)
            )

        def forward(self, rows):
            rows = ((rows - 0.5) / 3).clamp(-0.4, 0.4).view(rows.size(0), 2, 2).transpose(1, 2).flatten(1)
            return self.body(rows).chunk(2, dim=-1)[0].log_softmax(-1) * 2

    module = Policy()
    module(ROWS)
    dynamic = {"dynamic_shapes": [{0: "n"}]} if dynamo else {"input_names": ["x"], "dynamic_axes": {"x": {0: "n"}}}
    for options in ({}, dynamic):
        torch.onnx.export(module.eval(), (ROWS,), "model.onnx", dynamo=dynamo, **options)
        assert_matches(flatnet.load("model.onnx"), module)
        cli("verify", "model.onnx", "--backend", "pure")


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_after_a_fork():
    network = make([300, 300, 3], "tanh")
    run, rows = flatnet.prepare(network, "torch"), rows_for(network, 3000)
    wanted = run(rows)
    child = multiprocessing.get_context("fork").Process(
        target=lambda: np.testing.assert_allclose(run(rows), wanted), daemon=True
    )
    child.start()
    child.join(60)
    assert child.exitcode == 0


@pytest.mark.parametrize("is_zip", [True, False])
@pytest.mark.parametrize("dtype", [torch.float64, torch.float16, torch.bfloat16, torch.float8_e5m2, torch.int16])
def test_tensors_that_share_a_storage_are_read_without_torch(dtype, is_zip):
    whole = torch.arange(-12.0, 12).reshape(4, 6).to(dtype)
    saved = {"weight": whole.T[1:3, 1:], "bias": whole[2, ::3], "sizes": torch.Size([1]), "kind": dtype, "seen": {1}}
    torch.save(saved, "m.pt", _use_new_zipfile_serialization=is_zip or dtype == torch.float8_e5m2)
    reading = "flatnet.load('m.pt', output_activation='identity').params.tolist()"
    printed = process(f"import sys, flatnet; print({reading}, 'torch' in sys.modules)", python=["-c"]).stdout
    assert printed == f"{[*saved['weight'].double().ravel().tolist(), *saved['bias'].double().tolist()]} False\n"


def test_a_few_bytes_that_stand_for_an_enormous_tensor():
    with pytest.raises(flatnet.LimitError):
        load(torch.zeros(1).expand(10**6, 10**6))


def saved_bytes(is_zip):
    file = io.BytesIO()
    torch.save(mlp(1).state_dict(), file, _use_new_zipfile_serialization=is_zip)
    return file.getvalue()


@settings(max_examples=200 * FACTOR)
@given(damaged([saved_bytes(True), saved_bytes(False)]))
def test_fuzz_saved_files(data):
    Path("m.pt").write_bytes(data)
    try:
        flatnet.load("m.pt", format="torch", **STATED)
    except flatnet.FlatnetError as error:
        assert is_foreseen(error)  # noqa: PT017
