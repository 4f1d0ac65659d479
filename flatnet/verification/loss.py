"""How far a lossy file's outputs are from its source's, and whether that is too far."""

from dataclasses import dataclass

import numpy as np

from flatnet.base.arrays import FLOAT64, Array
from flatnet.base.option_names import option
from flatnet.base.wording import counted
from flatnet.compute.numpy_operations import apply
from flatnet.compute.probes import in_blocks, ordinary_rows
from flatnet.compute.raw_probes import raw_probes
from flatnet.interfaces.backend import Forward
from flatnet.network.inputs import as_inputs
from flatnet.network.network import Network
from flatnet.verification.tally import agreeing_rows

_MOST_SHARE = 0.02
ENOUGH_ROWS = 50
_MOST_OWN_SHARE = 0.1  # Among outputs in different units, the large ones would hide that a small one is ruined.


@dataclass(frozen=True)
class Loss:
    rows: int
    is_probed: bool
    is_held_out: bool
    """Whether the file was fitted to other rows of the user's."""
    error: float
    """The root mean square, over all rows and outputs."""
    largest_error: float
    scale: float
    """The outputs' standard deviation or, if they do not vary, their size."""
    is_constant: bool
    same_class: int | None
    own_shares: Array
    """Each output's error over its own standard deviation. Zero if it is constant, or a probability."""

    def share_spent(self, atol: float | None) -> float:
        """The loss over what is allowed."""
        allowed = _MOST_SHARE * self.scale if atol is None else atol
        share = self.error / allowed if allowed else np.inf if self.error else 0.0
        return max(share, float(self.own_shares.max()) / _MOST_OWN_SHARE if atol is None else 0.0)

    def objection(self, atol: float | None) -> str:
        """Say why the loss is too large, if it is."""
        if not self.rows and not self.is_probed:
            return "Give rows that the network can take."
        worst = int(self.own_shares.argmax())
        if not self.error <= (_MOST_SHARE * self.scale if atol is None else atol):
            fault = f"That loss is more than {f'{_MOST_SHARE:.0%}' if atol is None else option('atol', atol)}."
        elif atol is None and self.own_shares[worst] > _MOST_OWN_SHARE:
            fault = f"But output {worst + 1} is off by {self.own_shares[worst]:.0%} of its own standard deviation."
        else:
            return ""
        advice = ["Keep the weights in floats"]
        if self.is_probed:
            advice.append(f"judge on your own rows with {option('inputs')}")
        if np.isfinite(self.error):
            advice.append(f"accept it with {option('atol', float(f'{1.06 * self.error:.2g}'))}")
        return f"{fault} {', or '.join(advice)}."

    def __str__(self) -> str:
        if not self.rows:
            return "No row gives finite outputs, so the loss was not measured."
        measure = "size" if self.is_constant else "standard deviation"
        share = f", or {self.error / self.scale:.2%} of the outputs' {measure}" if self.scale else ""
        rows = counted(self.rows, "ordinary probe" if self.is_probed else "row")
        lines = [
            f"Against the source, on {rows}{' that the rounding did not use' if self.is_held_out else ''}: "
            f"the root-mean-square error is {self.error:.2g}{share}, and the largest is {self.largest_error:.2g}."
        ]
        if self.same_class is not None:
            lines.append(f"The top class is the same in {self.same_class} of {self.rows}.")
        if self.is_held_out and self.rows < ENOUGH_ROWS:
            lines.append(f"Those are too few rows to be sure of the loss. Give {2 * ENOUGH_ROWS} or more.")
        return "\n".join(lines)


@np.errstate(all="ignore")
def measure_loss(source: Network, lossy: Forward, inputs: Array | None, *, is_held_out: bool = False) -> Loss:
    """Compare on these rows, or else on ordinary ones, wherever the source's outputs are finite."""
    operations, width = source.astype(FLOAT64).operations, source.sizes[-1]
    count, largest, same_class = 0, 0.0, 0
    squares, origin, sums, sums_of_squares = np.zeros((4, width))
    probes = raw_probes(source, ordinary_rows(source), source.dtype) if inputs is None else inputs
    for block in in_blocks(probes, source):
        wanted = apply(as_inputs(block, source), operations)
        is_finite = np.isfinite(wanted).all(axis=1)
        if not is_finite.any():
            continue
        wanted, got = wanted[is_finite], lossy(block[is_finite])
        errors = np.nan_to_num(np.abs(got - wanted), nan=np.inf, posinf=np.inf)
        squares, largest = squares + np.square(errors).sum(axis=0), max(largest, float(errors.max()))
        origin = origin if count else wanted[0]  # Sums of squares about a far-off zero would lose the variance.
        sums = sums + (wanted - origin).sum(axis=0)
        sums_of_squares = sums_of_squares + np.square(wanted - origin).sum(axis=0)
        count += len(wanted)
        same_class += agreeing_rows(source.decision, got, wanted) or 0
    rows = max(1, count)
    variances = np.abs(sums_of_squares / rows - np.square(sums / rows))
    deviation, size = float(np.sqrt(variances.mean())), float(np.abs(origin).max())
    is_judged_alone = (np.sqrt(variances) > 1e-9 * np.abs(origin)) & (not source.gives_probabilities)
    is_constant = deviation <= 1e-9 * size
    return Loss(
        rows=count,
        is_probed=inputs is None,
        is_held_out=is_held_out,
        error=float(np.sqrt(squares.mean() / rows)),
        largest_error=largest,
        scale=size if is_constant else deviation,
        is_constant=is_constant,
        same_class=None if source.decision.kind == "none" else same_class,
        own_shares=np.where(is_judged_alone, np.sqrt(squares / rows / variances), 0),
    )
