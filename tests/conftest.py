import textwrap

import pytest


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Lay a plugin out as an installed distribution, for the processes that this test starts."""
    site = tmp_path / "site"
    monkeypatch.setenv("PYTHONPATH", str(site))

    def install(name, source):
        module = name.replace("-", "_")
        info = site / f"{module}-1.0.dist-info"
        info.mkdir(parents=True)
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
        (info / "entry_points.txt").write_text(f"[flatnet]\nplugin = {module}\n")
        (site / f"{module}.py").write_text(textwrap.dedent(source))

    return install
