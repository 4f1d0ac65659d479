"""A small network with each kind of decision, and its predictions worked out by hand."""

import numpy as np

import flatnet
from flatnet import Decision

# The scores are the rows themselves, so that ties are exact.
ROWS = [[0.0, 2, 1, -1], [3, 3, 0.5, 0.5], [-1, -2, 0.25, 4]]
HOSTILE = ('say "hi"\\', "</script><!--", "__proto__", "two\nlines \u2028 \U0001f600 */ ${x} `'")
DECISIONS = {
    "largest": (Decision("largest"), [1, 0, 3]),
    "last wins": (Decision("largest", last_wins=True), [1, 1, 3]),
    "text": (Decision("largest", HOSTILE), [HOSTILE[1], HOSTILE[0], HOSTILE[3]]),
    "integers": (Decision("largest", (7, -3, 0, 2**60)), [-3, 7, 2**60]),
    "floats": (Decision("largest", (0.5, 1.0, 2.5, 1e30)), [1.0, 0.5, 1e30]),
    "multi_label": (Decision("multi_label"), [[0, 1, 1, 0], [1, 1, 0, 0], [0, 0, 0, 1]]),
    "groups": (Decision("groups", groups=(2, 2)), [[1, 0], [0, 0], [0, 1]]),
    "groups, last wins": (Decision("groups", groups=(1, 3), last_wins=True), [[0, 0], [0, 0], [0, 2]]),
    "threshold": (Decision("threshold", threshold=2), [0, 1, 0]),
    "booleans": (Decision("threshold", (False, True), threshold=-2), [True, True, False]),
}


def deciding(name, dtype="float64"):
    """Return the network, and what it should predict for `ROWS`."""
    decision, predictions = DECISIONS[name]
    scores = np.eye(4)[: 2 if decision.kind == "threshold" else 4]
    network = flatnet.Network.from_operations([flatnet.Dense(scores)]).astype(dtype)
    return network.with_decision(decision), predictions
