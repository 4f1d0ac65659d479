import os

import pytest

import flatnet
from tests.helpers import make, process

V1, V2 = "4:memory:/other\n3:cpu,cpuacct:/docker/abc\n", "0::/pods/one\n"


@pytest.fixture
def sixteen_cores(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(16), raising=False)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)


@pytest.mark.usefixtures("sixteen_cores")
@pytest.mark.parametrize(("value", "limit"), [("1", 1), (" 1,4", 1), ("64", 16), ("", 16), ("0", 16), ("all", 16)])
def test_omp_num_threads_only_lowers_the_count(monkeypatch, value, limit):
    usual = flatnet.default_threads()
    monkeypatch.setenv("OMP_NUM_THREADS", value)
    assert flatnet.default_threads() == min(usual, limit)


@pytest.mark.parametrize(
    ("groups", "files", "wanted"),
    [
        (V2, {"cpu.max": "150000 100000\n"}, 2),
        (V2, {"pods/one/cpu.max": "max 100000\n", "pods/cpu.max": "300000 100000\n"}, 3),
        (V1, {"cpu/cpu.cfs_quota_us": "20000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 1),
        (V1, {"cpu/docker/abc/cpu.cfs_quota_us": "-1\n", "cpu/docker/abc/cpu.cfs_period_us": "100000\n"}, 16),
        (None, {}, 16),
    ],
)
def test_cpu_quotas(tmp_path, groups, files, wanted):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    if groups:
        files["proc/self/cgroup"] = groups
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    program = f"""if True:
        import os, pathlib, flatnet
        count, read = flatnet.default_threads, pathlib.Path.read_text
        os.sched_getaffinity, os.environ["OMP_NUM_THREADS"] = lambda _: range(16), ""
        pathlib.Path.read_text = lambda path, **how: read({str(tmp_path)!r} / path.relative_to("/"), **how)
        print(count())"""
    assert int(process(program, python=["-c"]).stdout) == wanted


@pytest.mark.parametrize("ending", ["del run; gc.collect()", "run(rows); del run; gc.collect()", "pass"])
def test_a_forked_child_ends_whatever_it_does_with_an_inherited_session(ending):
    flatnet.save(make([256, 256, 4], dtype="float32"), "m.json")
    program = f"""if True:
        import gc, os, signal, sys, time, numpy, flatnet
        run = flatnet.prepare(flatnet.load("m.json"), "onnx", threads=2)
        run(rows := numpy.ones((1500, 256), "float32"))
        time.sleep(0.3)  # Until the runtime's threads sleep.
        if not (child := os.fork()):
            signal.alarm(10)
            {ending}
            sys.exit(0)
        sys.exit(bool(os.waitpid(child, 0)[1]))"""
    process(program, python=["-c"])
