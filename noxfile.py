"""`nox` runs the core's tests, and .ci/run every session but bench."""

import shutil
import tempfile
from pathlib import Path

import nox

PLUGINS = [
    "plugins/flatnet-example",
    "plugins/flatnet-jit",
    "plugins/flatnet-c",
    "plugins/flatnet-source",
    "plugins/flatnet-keras",
    "plugins/flatnet-tflite",
]
BENCHMARKS = [
    "inference",
    "trained",
    "lists",
    "defaults",
    "tables",
    "raw_tables",
    "jobs",
    "source_code",
    "firmware",
    "microcontrollers",
]
STUDIES = ["verification_study", "pair_study"]
# Users' pickles come from old releases, which have builds only for an old Python. flatnet never runs on that one.
PICKLERS = [
    ("python3.11", ["scikit-learn==1.2.*", "numpy<2", "pandas<2", "joblib==1.2.*"]),
    ("python3.11", ["scikit-learn==1.5.*", "pandas==2.2.*", "joblib==1.4.*"]),
    ("python", ["scikit-learn", "pandas", "pyarrow"]),
]
PROJECT = nox.project.load_toml("pyproject.toml")["project"]

nox.options.sessions = ["tests"]
nox.options.default_venv_backend = "venv"

_dist = tempfile.TemporaryDirectory()


def wheel(session: nox.Session) -> Path:
    if not list(Path(_dist.name).glob("*.whl")):
        session.run("python", "-m", "pip", "wheel", "--quiet", "--no-deps", "--wheel-dir", _dist.name, ".")
    return next(Path(_dist.name).glob("*.whl"))


def install(session: nox.Session, *requirements: str, extras: str = "test") -> None:
    """Install the built wheel, so that the tests see what users get."""
    # Compiling only the modules that are imported, when they first are, saves most of the time of installing.
    session.install("--no-compile", f"{wheel(session)}[{extras}]", *requirements)
    session.env["PYTHONDONTWRITEBYTECODE"] = None
    session.env["ORT_DISABLE_TELEMETRY"] = "1"


def pytest(session: nox.Session, *paths: str) -> None:
    session.run("pytest", "--quiet", "--numprocesses=auto", *(session.posargs or paths))


@nox.session
def lint(session: nox.Session) -> None:
    """ruff on everything, strict mypy on the source, and the direction of imports."""
    typed = ["types-protobuf", "matplotlib", "wasmtime", *PROJECT["dependencies"]]
    session.install("--no-compile", "ruff", "mypy", "import-linter", *typed)
    session.run("ruff", "check")
    session.run("ruff", "format", "--check")
    session.run("mypy", "flatnet", *(str(path) for plugin in PLUGINS for path in Path(plugin).glob("flatnet_*")))
    session.run("lint-imports", "--no-cache")


@nox.session
def tests(session: nox.Session) -> None:
    """The core, with no plugin installed."""
    install(session)
    pytest(session, "tests", "-m", "not study", "--ignore-glob=*_producers.py")


@nox.session
def producers(session: nox.Session) -> None:
    """The core's readers, against Octave, R and xxd. .ci/run lists the Debian packages that this needs."""
    install(session)
    pytest(session, "tests/test_other_producers.py")


@nox.session
def studies(session: nox.Session) -> None:
    """A slice of each study of `verify`, and the core's other slow searches."""
    install(session)
    pytest(session, "tests", "-m", "study")


@nox.session
def plugins(session: nox.Session) -> None:
    """Each plugin but torch, and the pages of the docs that use them."""
    install(
        session, *(f"./{plugin}[test]" if plugin.endswith(("jit", "source")) else f"./{plugin}" for plugin in PLUGINS)
    )
    apart = (f"--ignore-glob=*_{name}.py" for name in ("producers", "devices", "browser"))
    pytest(session, "tests/test_docs.py", *PLUGINS, *apart)


@nox.session
def browser(session: nox.Session) -> None:
    """An exported module on a web page. It needs chromium and Node.js."""
    install(session, "./plugins/flatnet-source", "./plugins/flatnet-keras")
    pytest(session, "plugins/flatnet-source/tests/test_browser.py")


@nox.session
def sklearn(session: nox.Session) -> None:
    """Random pipelines that several releases of scikit-learn pickle, read without it. It needs python3.11."""
    install(session)
    session.run("python", "-m", "pip", "uninstall", "--quiet", "--yes", "scikit-learn", "joblib")
    folder = Path(session.create_tmp()).resolve()
    shutil.rmtree(folder / "saved", ignore_errors=True)
    for number, (python, requirements) in enumerate(PICKLERS):
        environment = folder / f"pickler{number}"
        session.run(python, "-m", "venv", str(environment), external=True)
        session.run(environment / "bin/pip", "install", "--quiet", *requirements, external=True)
        session.run(environment / "bin/python", "tests/random_pipelines.py", folder / "saved", "40", external=True)
    session.env["FLATNET_PIPELINES"] = str(folder / "saved")
    pytest(session, "tests/test_random_pipelines.py")


@nox.session
def torch(session: nox.Session) -> None:
    """The PyTorch plugin, on files from PyTorch, Stable-Baselines3 and rsl_rl themselves. It is a large download."""
    install(session, "./plugins/flatnet-torch[test]", "./plugins/flatnet-c", "mypy", "types-protobuf")
    session.run("mypy", "plugins/flatnet-torch/flatnet_torch")
    pages = [f"tests/test_docs.py::test_page[{page}]" for page in ("pytorch.md", "guide-robot.md")]
    pytest(session, "plugins/flatnet-torch", *pages)


@nox.session
def tensorflow(session: nox.Session) -> None:
    """The Keras and TFLite plugins, on files from Keras 2 and 3, TF.js and TensorFlow. It needs Node.js."""
    readers = ["plugins/flatnet-keras", "plugins/flatnet-tflite"]
    writers = ["tf2onnx", "numpy<2.6"]
    install(session, "./plugins/flatnet-keras", "./plugins/flatnet-tflite[savedmodel]", *writers)
    folder = Path(session.create_tmp()).resolve()
    packages = [f"@tensorflow/tfjs-{part}@4" for part in ("core", "layers", "backend-cpu")]
    session.run("npm", "install", "--silent", "--no-audit", "--prefix", str(folder), *packages, external=True)
    session.env["NODE_PATH"] = str(folder / "node_modules")
    pytest(session, *(str(path) for plugin in readers for path in Path(plugin).glob("tests/*_producers.py")))


@nox.session
def devices(session: nox.Session) -> None:
    """C headers on an emulated Cortex-M4, M0+ and AVR. .ci/run lists the Debian packages that this needs."""
    install(session, "unicorn", "./plugins/flatnet-c")
    pytest(session, "plugins/flatnet-c/tests/test_devices.py")


@nox.session
def aarch64(session: nox.Session) -> None:
    """jit's AArch64 code, run by conda-forge's Python for it in an emulator. It needs micromamba and qemu-user."""
    folder = Path(session.create_tmp()).resolve()
    root, site, python = folder / "root", folder / "site", folder / "python"
    for_root = ["--platform=linux-aarch64", "--channel=conda-forge", "python=3.14", "sysroot_linux-aarch64=2.28"]
    session.run("micromamba", "create", "--yes", "--quiet", f"--prefix={root}", *for_root, "libstdcxx", external=True)
    for_arm = ["--only-binary=:all:", *(f"--platform=manylinux_2_{glibc}_aarch64" for glibc in (17, 27, 28))]
    libraries = ["hypothesis", "lazy-loader", "llvmlite", "numpy", "orjson", "pluggy", "pytest-xdist", "scipy", "typer"]
    session.install("--target", str(site), *for_arm, *libraries)
    session.install("--target", str(site), "--no-deps", str(wheel(session)), "./plugins/flatnet-jit")
    # QEMU 7.2's default CPU has SME, and with that NumPy's own matrix products come out wrong.
    sysroot = root / "aarch64-conda-linux-gnu/sysroot"
    emulator = f'qemu-aarch64 -cpu neoverse-n1 -L "{sysroot}" -E LD_LIBRARY_PATH="{root}/lib"'
    # With this script as its sys.executable, the emulated Python can start others.
    python.write_text(f'#!/bin/sh\nexec {emulator} -0 "$0" "{root}/bin/python3.14" "$@"\n')
    python.chmod(0o755)
    environment = {"PYTHONHOME": str(root), "PYTHONPATH": str(site), "JIT_EXAMPLES": "20"}
    tests = ["plugins/flatnet-jit/tests/test_jit.py", "-k", "conforms or random or large_population"]
    session.run(str(python), "-P", "-m", "pytest", "-q", "-n", "auto", *tests, env=environment, external=True)


@nox.session
def bench(session: nox.Session) -> None:
    """Every figure in the docs. Give `speed` or one module for less: nox -s bench -- inference thin"""
    install(
        session,
        "torch",
        "jax",
        "polars",
        "emlearn",
        "unicorn",
        "setuptools",
        *(f"./{plugin}" for plugin in PLUGINS[1:]),
    )
    session.install("--no-deps", "openvino")  # Its one other dependency is its telemetry.
    everything = [[name] for name in (*BENCHMARKS, *STUDIES)]
    if session.posargs == ["speed"]:
        everything = [[name] for name in BENCHMARKS]
    elif session.posargs:
        everything = [session.posargs]
    for module, *arguments in everything:
        session.run("python", "-m", f"benchmarks.{module}", *arguments)
