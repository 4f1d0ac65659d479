"""A program that holds a SavedModel in TensorFlow, and answers pickled requests on standard input.

TensorFlow logs from C++ straight to the terminal, and some damaged models make it abort. So it runs only here.
Each request is a method of `_Session` with its arguments. Each reply is ``("done", result)`` or ``("failed", reason)``.
"""

import os
import pickle
import sys
from typing import Any


class _Session:
    def start(self) -> None:
        import tensorflow  # type: ignore[import-untyped]

        self._tf = tensorflow

    def load(self, folder: str) -> dict[str, dict[str, tuple[str, int | None]]]:
        """Return the dtype and the rank of each input of each signature."""
        self._folder, self._model = folder, self._tf.saved_model.load(folder, tags=["serve"])
        return {
            name: {
                key: (spec.dtype.name, spec.shape.rank) for key, spec in function.structured_input_signature[1].items()
            }
            for name, function in self._model.signatures.items()
        }

    def convert(self, signature: str) -> bytes:
        """By default, the converter keeps float32 and uses only TFLite's own operators."""
        return bytes(self._tf.lite.TFLiteConverter.from_saved_model(self._folder, [signature]).convert())

    def run(self, signature: str, inputs: dict[str, Any], output: str) -> Any:
        tensors = {name: self._tf.constant(values) for name, values in inputs.items()}
        return self._model.signatures[signature](**tensors)[output].numpy()


def main() -> None:
    replies, session = os.fdopen(os.dup(1), "wb"), _Session()
    os.dup2(2, 1)  # What TensorFlow or the model prints must not get among the replies.
    while True:  # Until flatnet ends this process, or itself ends and so closes the pipe.
        method, *arguments = pickle.load(sys.stdin.buffer)
        try:
            reply = "done", getattr(session, method)(*arguments)
        except Exception as error:  # TensorFlow has no one error for a bad model.
            reply = "failed", str(error) or type(error).__name__
        pickle.dump(reply, replies)
        replies.flush()


if __name__ == "__main__":
    main()
