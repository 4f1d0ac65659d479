import json

import numpy as np
import pytest

import flatnet
from tests.helpers import ROOT, TRUTH_TABLE, XOR, XOR_FILE, XOR_INPUTS, make, process

EXAMPLE = (ROOT / "plugins/flatnet-example/flatnet_example.py").read_text()


def named(name):
    return EXAMPLE.replace('name = "example"', f'name = "{name}"')


def statuses(*args, status=0):
    report = json.loads(process("verify", *args, "--json", status=status).stdout)
    return {result["name"]: result["status"] for result in report["results"]}


class Simple(flatnet.Backend):
    name = "simple"

    def network_forward(self, batch, sizes, params):
        assert (type(batch), type(sizes), type(params)) == (list, list, list)
        return flatnet.network_forward(batch, sizes, params, backend="pure")


class Preparing(flatnet.Backend):
    name = "preparing"

    def prepare(self, network):
        assert not network.has_steps
        return flatnet.prepare(network, "numpy", self.threads)


def test_a_plugin_joins_in(install):
    install("flatnet-mine", named("mine"))
    assert statuses(XOR_FILE)["mine"] == "passed"
    assert process("run", XOR_FILE, XOR_INPUTS, "--backend", "mine").stdout.split() == ["0.0", "1.0", "1.0", "0.0"]
    assert "mine passed all" in process("check-backend", "mine").stdout


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("import no_such_module", "no_such_module"),
        ("raise SystemExit(3)", "SystemExit"),
        (named("x").replace("def flatnet_backends", "def flatnet_backend"), "unknown hook 'flatnet_backend'"),
        (named("x").replace("@flatnet.hookimpl", ""), "hookimpl missing"),
        (named("x").replace('name = "x"', 'name = activations = "relu"'), "must be a tuple"),
        (named("x").replace("[Example()]", "[Example]"), "not a named Backend instance"),
        (named("x").replace("def network_forward", "def forward"), "neither network_forward nor prepare"),
    ],
    ids=["import", "exit", "misspelled", "unmarked", "string", "class", "empty"],
)
def test_a_broken_plugin_is_named_and_harms_nothing(install, source, reason):
    install("flatnet-broken", source)
    install("flatnet-sound", named("sound"))
    done = process("run", XOR_FILE, XOR_INPUTS, "--backend", "sound")
    assert "flatnet-broken" in done.stderr
    assert reason in done.stderr
    assert len(done.stdout.split()) == 4


def test_a_duplicate_name_names_both_owners_until_one_is_disabled(install, monkeypatch):
    install("flatnet-twin", named("numpy"))
    said = process("run", XOR_FILE, XOR_INPUTS, "--backend", "numpy", status=2).stderr
    assert "Error: The backend numpy is registered by both flatnet-mlp and flatnet-twin" in said
    monkeypatch.setenv("FLATNET_DISABLE_PLUGINS", "Flatnet_Twin")
    assert not process("run", XOR_FILE, XOR_INPUTS, "--backend", "numpy").stderr
    assert json.loads(process("plugins", "--json").stdout)["disabled"] == ["flatnet-twin"]


def test_auto_takes_only_a_plugin_that_asks(install):
    source = """
        import flatnet
        class Eager(flatnet.Backend):
            name = "eager"
            def prepare(self, network): return lambda batch: batch
            def estimate_seconds(self, sizes, work): return 0.0 if sizes[0] == 2 else None
        @flatnet.hookimpl
        def flatnet_backends(): return [Eager()]
    """
    install("flatnet-eager", source)
    program = "import flatnet as f; print(*(f.prepare(f.Network([n, 1], [0] * (n + 1))).backend.name for n in (2, 3)))"
    asked, unasked = process(program, python=["-c"]).stdout.split()
    assert asked == "eager" != unasked


def test_a_backend_that_may_round_is_kept_from_what_it_cannot_do():
    assert flatnet.network_forward(TRUTH_TABLE, *XOR, backend=Simple()) == [[0], [1], [1], [0]]
    with pytest.raises(flatnet.UnsupportedError, match="may round"):
        flatnet.prepare(flatnet.Network(*XOR), Simple())
    with pytest.raises(flatnet.UnsupportedError, match="may round"):
        flatnet.network_forward(TRUTH_TABLE, *XOR, backend=Simple(), decimals=6)
    with pytest.raises(flatnet.UnsupportedError, match="may round"):
        flatnet.prepare_population(XOR[0], backend=Simple())
    for network, reason in ((make([2, 3, 1], "tanh"), "only ReLU"), (make([2, 3, 1], steps=True), "steps")):
        skipped = flatnet.verify(network, backends=["numpy", Simple()]).results[-1]
        assert skipped.status == "skipped"
        assert reason in skipped.reason


def test_a_long_batch_reaches_a_backend_in_pieces_so_that_ctrl_c_is_seen():
    lengths = []

    class Counting(flatnet.Backend):
        name = "counting"

        def prepare(self, network):
            return lambda batch: lengths.append(len(batch)) or batch[:, :1] * 2

    rows = np.arange(5000.0)[:, None]
    assert np.array_equal(flatnet.prepare(make([1, 1000, 1000, 1]), Counting())(rows), rows * 2)
    assert 100 < max(lengths) < 2000


def test_a_preparing_backend_gets_populations_by_a_loop():
    got = flatnet.prepare_population(XOR[0], backend=Preparing())(TRUTH_TABLE, [XOR[1], [0] * 8 + [5]])
    assert got[:, :, 0].tolist() == [[0, 1, 1, 0], [5] * 4]


def test_a_preparing_backend_inherits_network_forward_and_steps():
    assert Preparing().network_forward(TRUTH_TABLE, *XOR) == [[0], [1], [1], [0]]
    stepped = flatnet.Network(*XOR).with_steps([flatnet.Scale(0.5)], [flatnet.Shift(10)])
    assert flatnet.prepare(stepped, Preparing())(2 * np.array(TRUTH_TABLE)).tolist() == [[10], [11], [11], [10]]
    with pytest.raises(flatnet.UnsupportedError, match="does not take tanh"):
        flatnet.prepare(make([2, 2, 1], "tanh"), Preparing())
