"""The guide's web page, in a real browser. `nox -s browser` runs this."""

import re
import subprocess
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

import flatnet
from tests import test_docs
from tests.helpers import write

QUIET = ["--no-first-run", "--disable-background-networking", "--disable-component-update", "--disable-quic"]


@pytest.mark.parametrize("row", [[5.1, 3.5, 1.4, 0.2], [6.0, 2.7, 4.2, 1.3], [7.7, 3.0, 6.1, 2.3]])
def test_the_guides_page_shows_the_prediction(row, monkeypatch, tmp_path):
    test_docs.test_page("guide-web.md", monkeypatch)
    monkeypatch.delenv("FLATNET_DISABLE_PLUGINS")
    values = iter(row)
    (page,) = test_docs.blocks("guide-web.md", "html")
    write("index.html", re.sub(r'value="[\d.]+"', lambda _: f'value="{next(values)}"', page))
    with ThreadingHTTPServer(("127.0.0.1", 0), SimpleHTTPRequestHandler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        browser = ["chromium", "--headless", "--no-sandbox", "--disable-gpu", f"--user-data-dir={tmp_path / 'profile'}"]
        address = f"http://127.0.0.1:{server.server_port}/"
        shown = subprocess.run([*browser, *QUIET, "--dump-dom", address], capture_output=True, text=True, timeout=120)
        server.shutdown()
    (wanted,) = flatnet.prepare(flatnet.load("model.keras", preprocess="scaler.pkl")).predict([row])
    assert f"<output>{['setosa', 'versicolor', 'virginica'][wanted]}</output>" in shown.stdout, shown.stderr
