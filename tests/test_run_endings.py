"""`flatnet run` when a disk fills, an input fails or the user has had enough."""

import os
import resource
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import flatnet
from tests.helpers import XOR_FILE, XOR_INPUTS, make, write

FLATNET = [sys.executable, "-m", "flatnet"]
ROWS = np.random.default_rng(0).random((30_000, 2))


def failure(*args, most_bytes=resource.RLIM_INFINITY, unbuffered="", **streams):
    done = subprocess.run(
        [*FLATNET, "run", XOR_FILE, *args],
        stderr=subprocess.PIPE,
        env=os.environ | {"PYTHONUNBUFFERED": unbuffered, "PYTHONDONTWRITEBYTECODE": "1"},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (most_bytes, most_bytes)),
        timeout=120,
        **streams,
    )
    said = done.stderr.decode()
    assert (done.returncode, said.count("\n")) == (2, 1), said
    return said


@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_a_full_standard_output_is_named(unbuffered):
    with Path("log").open("wb") as log:
        said = failure(XOR_INPUTS, most_bytes=6, unbuffered=unbuffered, stdout=log)
    assert "Cannot write standard output" in said


@pytest.mark.parametrize("out", ["out.csv", "out.json", "out.npy", "out.parquet"])
def test_a_full_output_file_is_named(out):
    np.save("in.npy", ROWS)
    assert f"Cannot write {out}" in failure("in.npy", "-o", out, most_bytes=20_000)
    assert [path.name for path in Path().iterdir()] == ["in.npy"]


def test_no_room_for_the_copy_of_a_pipe():
    np.save("in.npy", np.asfortranarray(ROWS))
    assert "temporary copy of standard input" in failure("-", most_bytes=20_000, input=Path("in.npy").read_bytes())


def test_a_bad_row_ends_a_parquet_file_quietly():
    assert "row 600001" in failure(write("in.csv", "0.25,0.5\n" * 600_000 + "x,1\n"), "-o", "out.parquet")


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's reset of a socket with unread data")
def test_an_input_that_fails_part_way_is_named():
    ours, theirs = socket.socketpair()
    with ours, theirs:
        theirs.sendall(b"unread")
        command = [*FLATNET, "run", XOR_FILE, "-", "-o", "out.csv"]
        with subprocess.Popen(command, stdin=theirs, stderr=subprocess.PIPE) as child:
            ours.sendall(b"0.25,0.5\n" * 600_000)
            ours.close()
            assert b"Cannot read standard input" in child.communicate(timeout=120)[1]


@pytest.mark.parametrize(
    ("backend", "how"), [("pure", signal.SIGINT), ("numpy", signal.SIGINT), ("pure", signal.SIGTERM)]
)
def test_a_signal_does_not_wait_for_busy_workers(backend, how):
    width = 300 if backend == "pure" else 2000  # Either way, one block takes far longer than this test allows.
    flatnet.save(make([2, width, width, 1]), "net.onnx")
    np.save("in.npy", np.tile(ROWS, (40, 1)))
    command = [*FLATNET, "run", "net.onnx", "in.npy", "-o", "out.npy", "--backend", backend, "--threads", "2"]
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    ) as child:
        try:
            while not list(Path().glob(".flatnet-*/*")):
                assert child.poll() is None
                time.sleep(0.05)
            time.sleep(1)
            child.send_signal(how)
            said = child.communicate(timeout=5)[1]
        finally:
            child.kill()
    assert (child.returncode, said.strip()) == (128 + how, b"")
    assert sorted(path.name for path in Path().iterdir()) == ["in.npy", "net.onnx"]
