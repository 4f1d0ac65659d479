"""What the format savedmodel does without TensorFlow, or with a broken one."""

import sys
from pathlib import Path

import pytest

from flatnet_tflite.tensorflow_process import take_idle
from tests.helpers import cli, write

NAMED = ["--format", "savedmodel"]


@pytest.fixture(autouse=True)
def _folder():
    Path("m/variables").mkdir(parents=True)
    write("m/saved_model.pb", b"\x08\x01")
    write("m/variables/variables.index", b"index")


@pytest.mark.parametrize("path", ["m", "m/saved_model.pb"])
def test_it_must_be_named_and_needs_tensorflow(path, monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorflow", None)
    assert "--format savedmodel" in cli("inspect", path, status=2).stderr
    assert "flatnet-tflite[savedmodel]" in cli("inspect", path, *NAMED, status=2).stderr


@pytest.mark.parametrize("path", ["m/variables", "m/variables/variables.index"])
def test_something_else(path):
    assert "not a SavedModel" in cli("inspect", path, *NAMED, status=2).stderr


@pytest.mark.parametrize("target", ["m/saved_model.pb", "m/variables/variables.index"])
def test_its_files_are_not_overwritten(target):
    assert "also an input" in cli("convert", "m", target, "--to", "json", *NAMED, status=2).stderr


@pytest.mark.parametrize(
    ("program", "reason"), [("raise ImportError('No AVX')", "No AVX"), ("import os; os._exit(134)", "It crashed")]
)
def test_a_tensorflow_that_is_noisy_and_broken(program, reason, monkeypatch, capfd):
    take_idle()  # Which an earlier test may have left.
    Path("site").mkdir()
    write("site/tensorflow.py", f"import os; os.write(1, b'noise'); os.write(2, b'noise')\n{program}")
    monkeypatch.syspath_prepend(Path("site").absolute())
    monkeypatch.delitem(sys.modules, "tensorflow", raising=False)
    assert f"cannot be imported. {reason}" in cli("inspect", "m", *NAMED, status=2).stderr
    assert capfd.readouterr() == ("", "")
