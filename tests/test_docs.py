"""Run each page from top to bottom: its ``python`` blocks as one program, and its ``console`` blocks as transcripts.

A block with a file's name after its language is saved under that name first.
"""

import doctest
import os
import re
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.helpers import FIXTURES, ROOT

PAGES = {path.name: path for path in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]}
NEEDS = {
    "README.md": ["flatnet_jit", "flatnet_c", "flatnet_keras"],
    "populations-and-clusters.md": ["flatnet_jit", "distributed"],
    "guide-table.md": ["flatnet_c"],
    "guide-robot.md": ["flatnet_c", "flatnet_torch", "stable_baselines3"],
    "guide-web.md": ["flatnet_keras", "flatnet_source"],
    "source.md": ["flatnet_c", "flatnet_keras", "flatnet_source"],
    "c.md": ["flatnet_c"],
    "pytorch.md": ["flatnet_torch"],
    "plugins.md": ["flatnet_example"],
}
PLUGINS = ["flatnet_jit", "flatnet_c", "flatnet_torch", "flatnet_example", "flatnet_keras", "flatnet_tflite"]
PLUGINS += ["flatnet_source"]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGES[page].read_text(), re.DOTALL | re.MULTILINE)


def without_errors(text):
    """Rounding errors, and so the widths of their columns, differ from one machine to the next."""
    return re.sub(r"\d\.\de[-+]\d+", "ERROR", text)


def run(command):
    done = subprocess.run(command, shell=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=300)
    return done.returncode, done.stdout


@pytest.mark.parametrize("page", sorted(page for page in PAGES if blocks(page, "python") or blocks(page, "console")))
def test_page(page, monkeypatch):
    needs = NEEDS.get(page, [])
    if missing := [name for name in needs if not find_spec(name)]:
        pytest.skip(f"needs {missing}")
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("FLATNET_DISABLE_PLUGINS", ",".join(set(PLUGINS) - set(needs)))
    shutil.copytree(FIXTURES, "fixtures")
    for name, contents in re.findall(r"^```\w+ (\S+)\n(.*?)^```", PAGES[page].read_text(), re.DOTALL | re.MULTILINE):
        Path(name).write_text(contents)
    Path("page.py").write_text("\n".join(blocks(page, "python")))
    status, output = run("python page.py")
    assert status == 0, output
    for transcript in blocks(page, "console"):
        for command, shown in re.findall(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", transcript, re.MULTILINE):
            status, output = run(command)
            flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
            assert doctest.OutputChecker().check_output(without_errors(shown), without_errors(output), flags), (
                f"{command}\n{output}"
            )
            assert status == (2 if shown.startswith("Error") else 1 if "disagree" in shown else 0), command


@pytest.mark.parametrize("page", sorted(PAGES))
def test_links(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", PAGES[page].read_text())
    assert [target for target in targets if not (PAGES[page].parent / target).exists()] == []


def test_the_readme_lists_every_page_and_ci_runs_its_test_command():
    assert all(f"(docs/{path.name})" in PAGES["README.md"].read_text() for path in ROOT.glob("docs/*.md"))
    assert blocks("README.md", "sh")[1] in (ROOT / ".ci/run").read_text()


def test_the_tutorial_shows_the_example_plugin_as_it_is():
    assert (ROOT / "plugins/flatnet-example/flatnet_example.py").read_text() in blocks("plugins.md", "python")


def test_every_install_line_names_the_core():
    """A plugin installed alone would ask the index for flatnet-mlp, which anyone could register."""
    texts = [path.read_text() for path in [*PAGES.values(), *ROOT.glob("flatnet/**/*.py")]]
    lines = [line for text in texts for line in re.findall(r"pip install[^`\n]*", text) if "flatnet" in line]
    assert len(lines) > 5
    assert [line for line in lines if not re.search(r' \. |"\.\[|flatnet-mlp @ git', line)] == []
