"""Random pickled pipelines against scikit-learn's own answers. `nox -s sklearn` runs many, from several releases."""

import csv
import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import flatnet

SAVED = os.environ.get("FLATNET_PIPELINES")


@pytest.fixture(params=sorted(Path(SAVED).iterdir()) if SAVED else range(4), ids=lambda each: Path(str(each)).name)
def folder(request):
    if SAVED:
        return request.param
    from tests.random_pipelines import make

    make(request.param, Path("saved"))
    return Path("saved")


def write(path, rows):
    with Path(path).open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)


def test_the_pickle_and_its_conversions_give_the_producers_answers(folder):
    answers = json.loads((folder / "answers.json").read_text())
    header, *rows = csv.reader((folder / "table.csv").read_text("utf-8").splitlines())
    texts = {name: object for name in header if name.startswith("word")}
    table = pd.read_csv(folder / "table.csv", dtype=texts)
    accepted = [place for place, answer in enumerate(answers) if answer]
    write("good.csv", [header, *(rows[place] for place in accepted)])
    network = flatnet.load(folder / "model.pkl")
    wanted = np.reshape([answers[place]["scores"] for place in accepted], (-1, network.sizes[-1]))
    for name in ("m.json", "m.onnx"):
        assert flatnet.convert(folder / "model.pkl", name).ok
    assert flatnet.load("m.json") == network
    assert flatnet.load("m.onnx").encoder == network.encoder
    for model in (folder / "model.pkl", "m.json", "m.onnx"):
        flatnet.run(model, "good.csv", "scores.npy")
        np.testing.assert_allclose(np.load("scores.npy"), wanted, rtol=1e-8, atol=1e-9)
        run = flatnet.prepare(flatnet.load(model), "numpy")
        np.testing.assert_allclose(run(table.iloc[accepted, ::-1]), wanted, rtol=1e-8, atol=1e-9)
        for record, answer in zip(table.to_dict("records"), answers, strict=True):
            if answer:
                np.testing.assert_allclose(run(record)[0], answer["scores"], rtol=1e-8, atol=1e-9)
                assert answer["label"] is None or repr(run.predict(record).tolist()) == repr([answer["label"]])


def test_a_row_on_which_the_producer_fails_is_refused(folder):
    """Unless a selector has dropped all that the faulty cell would have given."""
    answers = json.loads((folder / "answers.json").read_text())
    header, *rows = csv.reader((folder / "table.csv").read_text("utf-8").splitlines())
    for row, answer in zip(rows, answers, strict=True):
        if answer is None and not (folder / "selects").exists():
            write("bad.csv", [header, row])
            with pytest.raises(flatnet.DataError, match=r"bad.csv, row 2, column \d+ \(\w+ \d\)"):
                flatnet.run(folder / "model.pkl", "bad.csv", "scores.csv")
            assert not Path("scores.csv").exists()
