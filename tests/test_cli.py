import json
import os
import pty
import resource
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from matplotlib.image import imread

import flatnet
from tests.helpers import FIXTURES, IRIS, XOR, XOR_FILE, XOR_INPUTS, cli, make, numbers, process, write

COMMANDS = ["run", "convert", "verify", "inspect", "detect", "plot", "plugins", "check-backend"]
FLATNET = [sys.executable, "-m", "flatnet"]


def test_run_matches_scikit_learn():
    expected, inputs = np.loadtxt(FIXTURES / "iris_expected.csv", delimiter=","), FIXTURES / "iris_inputs.csv"
    assert numbers(cli("run", *IRIS, inputs, "--no-round").stdout) == pytest.approx(expected, abs=1e-14)
    for options, decimals in (([], 4), (["--decimals", "2"], 2), (["--backend", "onnx"], 4)):
        assert np.array_equal(numbers(cli("run", *IRIS, inputs, *options).stdout), expected.round(decimals))


@pytest.mark.parametrize("command", [[], *([name] for name in COMMANDS)])
def test_help_has_examples(command):
    assert "Example" in cli(*command, "--help").stdout


def test_version():
    assert cli("--version").stdout == f"flatnet {flatnet.__version__}\n"


@pytest.mark.parametrize("args", [["--help"], ["run", str(XOR_FILE), str(XOR_INPUTS)]])
def test_small_jobs_import_nothing_heavy(args):
    program = f"""
import sys, flatnet, flatnet.cli
flatnet.cli.app({args}, standalone_mode=False)
heavy = {{"onnx", "onnxruntime", "pyarrow", "scipy", "matplotlib", "llvmlite", "torch"}} & set(sys.modules)
sys.exit(str(heavy) if heavy else 0)"""
    process(program, python=["-c"])


def test_telemetry_is_off_before_onnxruntime_loads():
    program = """
import os, sys, flatnet
seen = []
def watch(event, args):
    if event == "import" and args[0] == "onnxruntime":
        seen.append(os.environ["ORT_DISABLE_TELEMETRY"])
sys.addaudithook(watch)
flatnet.network_forward([[1]], [1, 1], [1, 0], backend="onnx")
print(seen[0])"""
    assert process(program, python=["-c"], env=os.environ | {"ORT_DISABLE_TELEMETRY": "0"}).stdout == "1\n"


def test_inspect_gives_places_in_the_users_own_list():
    first, second = json.loads(cli("inspect", *IRIS, "--json").stdout)["layers"]
    places = [layer[part]["range"] for layer in (first, second) for part in ("weights", "biases")]
    assert places == [[0, 32], [56, 64], [32, 56], [64, 67]]
    assert first["weights"]["std"] == pytest.approx(np.loadtxt(IRIS[0])[:32].std())
    flatnet.save(make([2, 3, 1], steps=True), "net.json")
    said = cli("inspect", "net.json").stdout
    assert all(words in said for words in ("13 parameters", "2 -> 3", "before: shift by", "after: clip from"))


def test_plot_colours_the_two_sides_of_xor_differently():
    cli("plot", XOR_FILE, "-o", "xor.png", "--inputs", XOR_INPUTS)
    red, _, blue = np.moveaxis(imread("xor.png")[:, :, :3], 2, 0)
    height, width = red.shape
    assert (
        (red - blue)[int(0.47 * height), int(0.46 * width)]
        > 0.2
        > -0.2
        > (red - blue)[int(0.85 * height), int(0.17 * width)]
    )


@pytest.mark.parametrize("sizes", [[1, 5, 1], [1, 5, 3], [2, 5, 3], [2, 5, 12]])
def test_plots_of_other_shapes(sizes):
    flatnet.save(make(sizes, "tanh", steps=True), "net.json")
    cli("plot", "net.json", "-o", "net.png")
    assert len(np.unique(imread("net.png").reshape(-1, 4), axis=0)) > 20


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["run", "missing.json", XOR_INPUTS], "Cannot read missing.json"),
        (["run", XOR_FILE, "missing.csv"], "Cannot read missing.csv"),
        (["run", ".", XOR_INPUTS], "Cannot read ."),
        (["run", XOR_FILE, XOR_INPUTS, "--backend", "nunpy"], "Did you mean numpy"),
        (["run", XOR_FILE, XOR_INPUTS, "--decimals", "2", "--no-round"], "contradict"),
        (["run", XOR_FILE, XOR_INPUTS, "-o", "out.xlsx"], ".parquet"),
        (["run", XOR_FILE, XOR_INPUTS, "--dtype", "int8"], "float32 or float64"),
        (["run", IRIS[0], XOR_INPUTS], "Give --sizes"),
        (["convert", XOR_FILE, "out.xyz"], "--to"),
        (["convert", XOR_FILE, "out.nnet"], "does not write nnet"),
        (["convert", XOR_FILE, "out.onnx", "--to-layout", "keras"], "bare vector"),
        (["convert", XOR_FILE, "no/such/folder.onnx"], "Cannot write"),
        (["convert", XOR_FILE, "out.json", "--graph-output", "y"], "applies to graphs"),
        (["plot", *IRIS, "-o", "out.png"], "one or two inputs"),
        (["detect", IRIS[0]], "--inputs and --expected"),
        (["check-backend", "nope"], "Unknown backend"),
    ],
)
def test_mistakes_get_a_message_and_write_nothing(args, message):
    result = cli(*args, status=2)
    assert message in result.stderr
    assert not result.stdout
    assert not list(Path().iterdir())


def test_no_command_overwrites_its_input():
    model, rows = write("m.json", XOR_FILE.read_bytes()), write("in.csv", XOR_INPUTS.read_bytes())
    Path("link.json").symlink_to(model)
    for args in (
        ["convert", model, "link.json"],
        ["run", model, rows, "-o", "./in.csv"],
        ["run", model, rows, "-o", model],
    ):
        assert "also an input" in cli(*args, status=2).stderr
    with rows.open() as stdin:
        process("run", model, "-", "-o", rows, stdin=stdin, status=2)
    assert (model.read_bytes(), rows.read_bytes()) == (XOR_FILE.read_bytes(), XOR_INPUTS.read_bytes())


def test_permissions_and_links():
    process("convert", XOR_FILE, "new.json", umask=0o027)
    assert Path("new.json").stat().st_mode & 0o777 == 0o640
    write("old.json", "old").chmod(0o600)
    Path("link.json").symlink_to("old.json")
    cli("convert", XOR_FILE, "link.json")
    assert (Path("link.json").is_symlink(), Path("old.json").stat().st_mode & 0o777) == (True, 0o600)
    assert flatnet.load("old.json") == flatnet.load(XOR_FILE)


@pytest.mark.parametrize("suffix", [".json", ".npy", ".npz", ".safetensors", ".txt", ".bin", ".onnx"])
def test_a_write_that_runs_out_of_room_leaves_the_old_file(suffix):
    flatnet.save(make([100, 100]), "net.json")
    old = write(f"out{suffix}", "precious")
    done = process(
        "convert", "net.json", old, status=2, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (9999, 9999))
    )
    assert "Cannot write" in done.stderr
    assert (old.read_text(), len(list(Path().iterdir()))) == ("precious", 2)


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_an_interrupted_run_leaves_the_old_file(how):
    old = write("out.csv", "precious")
    command = [*FLATNET, "run", XOR_FILE, "-", "-o", old]

    def stop_ignoring():
        for ending in (signal.SIGINT, signal.SIGHUP):
            signal.signal(ending, signal.SIG_DFL)

    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE, preexec_fn=stop_ignoring) as child:
        deadline = time.monotonic() + 60
        while not any(draft.stat().st_size for draft in Path().glob(".flatnet-*/*")):
            assert time.monotonic() < deadline
            child.stdin.write(b"0.25,0.5\n" * 100_000)
        child.send_signal(how)
        assert b"Traceback" not in child.communicate(timeout=60)[1]
    assert (child.returncode != 0, old.read_text()) == (True, "precious")
    assert how == signal.SIGKILL or list(Path().iterdir()) == [old]


def shell(line):
    return subprocess.run(
        ["bash", "-o", "pipefail", "-c", line.replace("FLATNET", shlex.join(FLATNET))], capture_output=True, text=True
    )


def test_pipes():
    done = shell(f"FLATNET run <(cat '{XOR_FILE}') <(cat '{XOR_INPUTS}') -o /dev/stdout | cat")
    assert (done.stdout.split(), done.stderr) == (["0.0", "1.0", "1.0", "0.0"], "")
    write("long.csv", "0.25,0.5\n" * 300_000)
    done = shell(f"FLATNET run '{XOR_FILE}' long.csv | head -1")
    assert (done.returncode, done.stdout, done.stderr) == (0, "0.75\n", "")


@pytest.mark.parametrize("target", ["/dev/stdout", "/dev/fd/1", "link"])
def test_a_log_that_the_shell_appends_to_is_kept(target):
    log = write("log", "earlier\n")
    Path("link").symlink_to("/dev/stdout")
    assert shell(f"(FLATNET convert '{XOR_FILE}' {target} --to text; echo later) >> log").returncode == 0
    assert log.read_text().split() == ["earlier", *(str(float(value)) for value in XOR[1]), "later"]


def test_standard_output_may_not_be_an_input():
    rows = write("in.csv", "0,1\n")
    done = shell(f"FLATNET run '{XOR_FILE}' in.csv >> in.csv")
    assert (done.returncode, rows.read_text()) == (2, "0,1\n")


def test_the_exit_code_outlives_the_reader():
    flatnet.save(make([2, 2, 1]), "other.json")
    unread, closed = os.pipe()
    os.close(unread)
    for args, status in ((["verify", XOR_FILE, "other.json"], 1), (["inspect", "missing.json"], 2)):
        assert subprocess.run([*FLATNET, *args], stdout=closed, stderr=closed).returncode == status
    os.close(closed)


def test_formats_do_not_need_lzma():
    np.savez("w.npz", XOR[1])
    program = "import sys; sys.modules['lzma'] = None; import flatnet; print(flatnet.load('w.npz', sizes='2,2,1'))"
    assert "2,2,1" in process(program, python=["-c"]).stdout


@pytest.mark.parametrize(("platform", "mode"), [("linux", 0o700), ("win32", 0o777)])
def test_a_draft_folder_is_private_only_where_the_output_would_not_inherit_that(platform, mode, monkeypatch):
    network, modes, mkdir = flatnet.load(XOR_FILE), [], os.mkdir
    monkeypatch.setattr(os, "mkdir", lambda path, mode: modes.append(mode) or mkdir(path, mode))
    monkeypatch.setattr(sys, "platform", platform)
    flatnet.save(network, "net.json")
    assert modes == [mode]


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
@pytest.mark.parametrize("command", [f"run '{XOR_FILE}' '{XOR_INPUTS}'", "plugins"])
def test_a_full_standard_output(command):
    done = shell(f"FLATNET {command} > /dev/full")
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "No space left" in done.stderr


def test_awkward_names_on_an_ascii_terminal():
    name = "ré seau [bold]\x1b[31m.json"
    write(name, XOR_FILE.read_bytes())
    said = process("inspect", name, env=os.environ | {"PYTHONIOENCODING": "ascii"}).stdout
    assert "r\\xe9 seau [bold]\\x1b[31m.json" in said
    cli("convert", name, "sortie é.onnx")
    cli("verify", name, "sortie é.onnx")


def on_a_terminal(*args, stream):
    ours, theirs = pty.openpty()
    child = subprocess.Popen([*FLATNET, *map(str, args)], env=os.environ | {"TERM": "xterm"}, **{stream: theirs})
    os.close(theirs)
    shown = b""
    with open(ours, "rb", buffering=0) as terminal, pytest.raises(OSError, match="Input/output"):  # noqa: PT012, PTH123
        while True:
            shown += terminal.read(4096)
    assert child.wait() == 0
    return shown


def test_a_terminal_gets_progress_and_no_users_escape_codes():
    flatnet.save(make([2, 300, 300, 1]), "net.json")
    write("in.csv", "0.25,0.5\n" * 600)
    assert b"Running" in on_a_terminal(
        "run", "net.json", "in.csv", "--backend", "pure", "-o", "out.csv", stream="stderr"
    )
    write("in.csv", "id,a,b\n\x1b[2Jx,0,1\n")
    assert b"\\x1b[2Jx,1.0" in on_a_terminal("run", XOR_FILE, "in.csv", "--keep", "id", stream="stdout")
