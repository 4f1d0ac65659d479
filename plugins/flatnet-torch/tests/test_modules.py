"""`from_module`, `to_module`, and the files that hold programs."""

from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from torch import nn

# PyTorch no longer offers these, but users still hold what they saved.
from torch.jit._freeze import freeze
from torch.jit._script import script
from torch.jit._trace import trace
from torch.nn import functional

import flatnet
from flatnet_torch import from_module, to_module
from tests.helpers import DTYPES, SPELLINGS, assert_same_bits, cli, forward, general_networks, make, process, rows_for

pytestmark = pytest.mark.filterwarnings("ignore")

ROWS = 3 * torch.randn(9, 4, generator=torch.Generator().manual_seed(0))


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


class Custom(nn.Module):
    """Its layers are declared in another order than they run."""

    def __init__(self, function):
        super().__init__()
        self.last, self.middle, self.first = nn.Linear(6, 3), nn.Linear(6, 6), nn.Linear(4, 6)
        self.function = function

    def forward(self, *inputs):
        return self.function(self, *inputs)


class Policy(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("mean", torch.randn(4))
        self.head, self.norm, self.first = nn.Linear(5, 2), nn.BatchNorm1d(5), nn.Linear(4, 5)
        self.block = nn.Sequential(nn.LayerNorm(5), nn.Linear(5, 5), nn.ELU(), nn.Dropout())

    def forward(self, rows):
        hidden = self.norm(self.first((rows - self.mean) / 2)).relu()
        return 2 * torch.tanh(self.head(hidden + self.block(hidden)))


def trained_policy():
    policy = Policy()
    policy(ROWS)
    return policy


def assert_matches(network, outputs, tolerance=5e-6):
    np.testing.assert_allclose(forward(network, ROWS), outputs.detach(), atol=tolerance, rtol=tolerance)


@pytest.mark.parametrize("dtype", DTYPES)
def test_a_plain_network_comes_back_bit_for_bit(dtype):
    network = make([4] * (len(SPELLINGS) + 3), [*SPELLINGS, f"leaky_relu:{1 / 3}"], "softmax", dtype, steps=True)
    assert_same_bits(from_module(to_module(network)), network)


@settings(max_examples=40)
@given(general_networks())
def test_any_operations_come_back_as_the_same_function(network):
    rows, again = rows_for(network), from_module(to_module(network))
    tolerance = 1e-3 if network.dtype == "float32" else 1e-10
    np.testing.assert_allclose(forward(again, rows), forward(network, rows), rtol=tolerance, atol=tolerance)


def test_pytorchs_own_modules():
    shared = nn.LeakyReLU(0.3)
    parts = [
        nn.LayerNorm(4),
        nn.GELU("tanh"),
        nn.PReLU(4),
        nn.RMSNorm(4),
        nn.Softplus(2),
        shared,
        nn.PReLU(),
        nn.Mish(),
    ]
    module = nn.Sequential(nn.Flatten(), nn.Linear(4, 4), *parts, nn.Hardtanh(), nn.Linear(4, 3, bias=False), shared)
    for parameter in module.parameters():
        nn.init.normal_(parameter, 0, 0.5)
    assert_matches(from_module(module), module(ROWS))
    assert_matches(from_module(module.double()), module(ROWS.double()), 1e-13)
    assert_matches(from_module(module.bfloat16()), module.float()(ROWS))


def test_it_reads_eval_mode_and_changes_nothing():
    policy = trained_policy()
    policy.block.eval()
    before = {name: each.clone() for name, each in policy.state_dict().items()}
    modes, random = [part.training for part in policy.modules()], torch.get_rng_state()
    network = from_module(policy)
    assert all(torch.equal(each, before[name]) for name, each in policy.state_dict().items())
    assert (modes, random.tolist()) == ([part.training for part in policy.modules()], torch.get_rng_state().tolist())
    assert_matches(network, policy.eval()(ROWS))


def test_hooks_and_parametrizations_are_followed():
    module = nn.Sequential(nn.utils.weight_norm(nn.Linear(4, 5)), nn.Tanh(), nn.utils.spectral_norm(nn.Linear(5, 2)))
    module[1].register_forward_hook(lambda module, inputs, output: 3 * output)
    module(ROWS)
    assert_matches(from_module(module), module.eval()(ROWS))


def guarded(self, rows):
    assert rows.shape[1] == 4
    assert not torch.isnan(rows).any()
    mean = self.last(self.first(rows).tanh())
    return torch.distributions.Normal(mean, torch.ones_like(mean)).mean


def test_assertions_and_distributions_are_no_obstacle():
    module = Custom(guarded)
    assert_matches(from_module(module), module(ROWS))


def test_several_arguments_need_an_example():
    module = Custom(lambda self, state, action: self.last(self.first(torch.cat([state, action], 1)).relu()))
    with pytest.raises(flatnet.UsageError, match="Give from_module an example"):
        from_module(module)
    assert_matches(from_module(module, (ROWS[:1, :3], ROWS[:1, 3:])), module(ROWS[:, :3], ROWS[:, 3:]))
    with pytest.raises(flatnet.UsageError, match="fails on the example"):
        from_module(module, ROWS)


def test_several_results_need_a_choice():
    module = Custom(lambda self, rows: {"action": self.last(self.first(rows)), "value": self.middle(self.first(rows))})
    with pytest.raises(flatnet.UsageError, match="action, value"):
        from_module(module)
    assert_matches(from_module(module, graph_output="value"), module(ROWS)["value"])


def test_a_label_gives_its_scores():
    module = Custom(lambda self, rows: self.last(self.first(rows)).argmax(1))
    assert flatnet.prepare(from_module(module)).predict(ROWS).tolist() == module(ROWS).tolist()


def counting(self, rows):
    self.calls = getattr(self, "calls", 0) + 1
    return self.first(rows) * self.calls


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda self, x: functional.glu(self.first(x)), "as a gate does"),
        (lambda self, x: self.first(x).softmax(0), "mixes the rows"),
        (lambda self, x: functional.softplus(self.first(x), 1, 10), "cuts softplus off at 10"),
        (lambda self, x: self.first(x) if x.max() < 1e9 else -self.first(x), "`if` on a tensor"),
        (lambda self, x: self.first(x / x.abs().max().item()), r"\(item\)"),
        (lambda self, x: self.first(x) + torch.randn(len(x), 6), "RandomNormal"),
        (lambda self, x: functional.dropout(self.first(x)), "training mode"),
        (counting, "keep a state"),
    ],
)
def test_what_is_no_mlp_is_refused(function, message):
    with pytest.raises(flatnet.UnsupportedError, match=message):
        from_module(Custom(function))


SAVERS = {
    "scripted": ("torchscript", lambda module, name: script(module).save(name)),
    "frozen": ("torchscript", lambda module, name: freeze(script(module.eval())).save(name)),
    "traced": ("torchscript", lambda module, name: trace(module.eval(), ROWS).save(name)),
    "exported": (
        "torch-export",
        lambda module, name: torch.export.save(torch.export.export(module.eval(), (ROWS,)), name),
    ),
}


@pytest.mark.parametrize("way", SAVERS)
def test_a_program_is_loaded_only_when_its_format_is_named(way):
    (format, save), policy = SAVERS[way], trained_policy()
    save(policy, "m.pt2")
    Path("model").write_bytes(Path("m.pt2").read_bytes())
    for name in ("m.pt2", "model"):
        assert f"give --format {format}." in cli("convert", name, "m.json", status=2).stderr
    other = ({"torchscript", "torch-export"} - {format}).pop()
    assert f"give --format {format}." in cli("convert", "model", "m.json", "--format", other, status=2).stderr
    cli("convert", "model", "m.json", "--format", format)
    assert_matches(flatnet.load("m.json"), policy.eval()(ROWS))
    Path("cut").write_bytes(Path("model").read_bytes()[:-100])
    assert "cut short" in cli("inspect", "cut", "--format", format, status=2).stderr


def test_a_program_is_refused_before_torch_is_imported():
    script(Policy()).save("m.pt")
    program = (
        "import sys, flatnet\ntry: flatnet.load('m.pt')\nexcept flatnet.UnsupportedError: print('torch' in sys.modules)"
    )
    assert process(program, python=["-c"]).stdout == "False\n"


def test_a_program_that_was_saved_while_training_is_refused():
    torch.export.save(torch.export.export(trained_policy(), (ROWS,)), "m.pt2")
    with pytest.raises(flatnet.UnsupportedError):
        flatnet.load("m.pt2", format="torch-export")


class Ending(nn.Linear):
    def __init__(self, ending, outputs=3):
        super().__init__(4, outputs)
        self.ending = ending

    def forward(self, x):
        return self.ending(super().forward(x))


@pytest.mark.parametrize(
    "mix", [lambda z: z - z.mean(), lambda z: z.squeeze().softmax(0), lambda z: z.sum(0), lambda z: z.argmax(0)]
)
def test_an_example_of_one_row_does_not_hide_that_rows_are_mixed(mix):
    with pytest.raises(flatnet.UnsupportedError, match=r"not a chain|mixes the rows"):
        from_module(Ending(mix), torch.zeros(1, 4))


@pytest.mark.parametrize("ending", [lambda z: z.view(3).softmax(0), lambda z: z[0].softmax(0)])
def test_a_module_that_is_written_for_one_row(ending):
    module, rows = Ending(ending), torch.randn(5, 4)
    wanted = torch.stack([module(row[None]) for row in rows]).detach()
    np.testing.assert_allclose(flatnet.prepare(from_module(module, rows[:1]))(rows), wanted, atol=1e-6)


@pytest.mark.parametrize("outputs", [1, 3])
@pytest.mark.parametrize("ending", [lambda z: z.sigmoid() > 0.6, lambda z: (z >= 0.2).float()])
def test_a_module_that_gives_labels_keeps_its_threshold(ending, outputs):
    module, rows = Ending(ending, outputs), torch.randn(50, 4)
    assert flatnet.prepare(from_module(module)).predict(rows).ravel().tolist() == module(rows).ravel().tolist()
