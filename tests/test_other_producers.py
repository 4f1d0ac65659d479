"""Readers against Octave, R and xxd themselves. `nox -s producers` runs this, and .ci/run lists the Debian packages."""

import subprocess

import numpy as np
import pytest

import flatnet
from tests import matlab_files
from tests.helpers import forward, make, write


def run(*command):
    return subprocess.run(command, check=True, capture_output=True).stdout


@pytest.mark.parametrize(
    ("form", "transfer"), list(zip(matlab_files.FORMS, [*matlab_files.TRANSFERS, "tansig", "logsig"], strict=True))
)
@pytest.mark.parametrize("is_cascade", [False, True])
def test_octave_runs_a_generated_function_alike(form, transfer, is_cascade):
    write("net.m", matlab_files.generated(*form, transfer, is_cascade))
    np.savetxt("x.txt", matlab_files.ROWS)
    turn = "'" if form[1] == "columns" else ""
    run("octave-cli", "--eval", f"dlmwrite('y.txt', net(load('x.txt'){turn}){turn}, ' ', 'precision', 17)")
    np.testing.assert_allclose(forward(flatnet.load("net.m"), matlab_files.ROWS), np.loadtxt("y.txt"), rtol=1e-12)


@pytest.mark.parametrize(("setting", "last"), [("linout", "identity"), ("softmax", "softmax"), ("entropy", "sigmoid")])
def test_r_nnet_with_skip(setting, last):
    script = f"""set.seed(1); x <- scale(iris[, 1:4]); y <- nnet::class.ind(iris$Species)
    model <- nnet::nnet(x, y, size = 5, skip = TRUE, decay = 0.1, maxit = 20, {setting} = TRUE)
    write.csv(model$wts, "w.csv"); write.csv(x, "x.csv"); write.csv(predict(model, x), "y.csv")"""
    run("Rscript", write("fit.R", script))
    options = {"layout": "r-nnet", "activation": "sigmoid", "output_activation": last}
    network = flatnet.load("w.csv", sizes=[4, 5, 3], skip=True, **options)
    rows, wanted = (np.genfromtxt(name, delimiter=",")[1:, 1:] for name in ("x.csv", "y.csv"))
    np.testing.assert_allclose(forward(network, rows), wanted, atol=1e-6)  # nnet's sigmoid is 0 or 1 beyond 15.


@pytest.mark.parametrize("flags", [[], ["-u"], ["-C"], ["-c", "200"]])
def test_xxd(flags):
    network = make([3, 4, 2], dtype="float32")
    flatnet.save(network, "net.onnx")
    assert flatnet.load(write("model.cc", run("xxd", "-i", *flags, "net.onnx"))) == network
