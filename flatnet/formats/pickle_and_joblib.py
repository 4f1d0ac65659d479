"""Pickles and joblib files: a scikit-learn model, or lists and dicts of numbers. No code in them runs."""

from pathlib import Path

from flatnet.importing.pickles.decompressing import may_be_pickle
from flatnet.interfaces.format import Arrays, Format, Reading


class PickleFormat(Format):
    name = "pickle"
    description = "A pickle or a joblib file, read as data: a scikit-learn model, or arrays"
    suffixes = (".pkl", ".pickle", ".joblib")

    def recognises(self, head: bytes) -> bool:
        return may_be_pickle(head)

    def read(self, path: Path, output: str | None = None) -> Reading | Arrays:
        """``output`` is the KEY in FILE#KEY."""
        from flatnet.formats.pickled_models import read_model

        return read_model(path, output)
