"""Pictures of networks with one or two inputs."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from flatnet.backends.prepared import Prepared
from flatnet.base.arrays import Array
from flatnet.base.errors import UnsupportedError, UsageError
from flatnet.base.wording import printable
from flatnet.compute.numpy_operations import undo
from flatnet.network.decision import Decision
from flatnet.network.input_rules import NO_RULES
from flatnet.network.network import Network
from flatnet.network.steps import Clip

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SUFFIXES = (".png", ".svg", ".pdf", ".jpg", ".jpeg")
_GRID = 300


def check_plottable(network: Network, path: Path) -> None:
    if network.encoder:
        raise UsageError("A plot needs a network whose inputs are its columns, but this one has an encoder.")
    if network.sizes[0] > 2:
        raise UsageError(f"A plot needs a network with one or two inputs, but this one has {network.sizes[0]}.")
    if path.suffix.lower() not in _SUFFIXES:
        raise UsageError(f"The name {path} does not say which kind of picture. End it in {', '.join(_SUFFIXES)}.")


def plot(network: Network, points: Array, path: Path) -> None:
    try:
        from matplotlib import rc_context
        from matplotlib.figure import Figure
    except ImportError:
        raise UnsupportedError("Plotting needs matplotlib: pip install matplotlib") from None

    run = Prepared(network.astype("float64").with_input_rules(NO_RULES), "numpy", None)
    points = points[np.isfinite(points).all(axis=1)]
    with rc_context({"text.parse_math": False, "text.usetex": False}):  # A name with two $ in it is no formula.
        figure = Figure(figsize=(5.6, 4.4), dpi=120, layout="constrained")
        axes = figure.subplots()
        axes.set_title(str(network), fontsize="medium", wrap=True)
        (_curves if network.sizes[0] == 1 else _regions)(axes, run, _grid(network, points), points)
        figure.savefig(path)


def _captions(names: Sequence[str] | None, word: str, count: int) -> list[str]:
    if names:
        return [printable(name) for name in names]
    return [word] if count == 1 else [f"{word} {number}" for number in range(1, count + 1)]


def _grid(network: Network, points: Array) -> Array:
    """Frame the points or, without any, the inputs that the steps bring into the usual range."""
    corners = np.array([[-3.0], [3.0]]).repeat(network.sizes[0], axis=1)
    for step in reversed(network.input_steps):
        corners = np.sort(corners, axis=0).clip(step.low, step.high) if isinstance(step, Clip) else undo(corners, step)
    low, high = np.sort(points if len(points) else corners, axis=0)[[0, -1]]
    margin = np.where(high > low, (high - low) * (0.25 if len(points) else 0), 1)
    return np.asarray(np.linspace(low - margin, high + margin, _GRID))


def _curves(axes: Axes, run: Prepared, grid: Array, points: Array) -> None:
    (across,) = _captions(run.network.input_names, "input", 1)
    outputs = _captions(run.network.output_names, "output", run.network.sizes[-1])
    for curve, marks in zip(run(grid).T, run(points).T, strict=True):
        (line,) = axes.plot(grid[:, 0], curve)
        axes.scatter(points[:, 0], marks, color=line.get_color(), edgecolors="black", zorder=3)
    axes.set(xlabel=across, ylabel=outputs[0] if len(outputs) == 1 else "output")
    axes.grid(alpha=0.3)
    if 1 < len(outputs) <= 10:
        axes.legend(axes.lines, outputs)


def _regions(axes: Axes, run: Prepared, grid: Array, points: Array) -> None:
    from matplotlib import colormaps
    from matplotlib.colors import CenteredNorm, Normalize

    across, up = np.meshgrid(*grid.T)
    outputs, marks = run(np.stack([across.ravel(), up.ravel()], axis=1)), run(points)
    classes = outputs.shape[1]
    if classes == 1:
        boundary = _boundary(run.network, marks)
        field, marks, colours = outputs.reshape(across.shape), marks[:, 0], colormaps["RdBu_r"]
        norm: Normalize = CenteredNorm(
            boundary, 2 * np.abs(marks - boundary).max(initial=0) or np.abs(field - boundary).max()
        )
        if field.min() < boundary < field.max():
            axes.contour(across, up, field, [boundary], colors="black", linewidths=1)
    else:
        decision = run.network.decision if run.network.decision.kind == "threshold" else Decision("largest")
        field, marks = decision.classes(outputs).reshape(across.shape) + 1, decision.classes(marks) + 1
        colours = colormaps["Set2" if classes <= 8 else "turbo"].resampled(classes)
        norm = Normalize(0.5, classes + 0.5)
    extent = (grid[0, 0], grid[-1, 0], grid[0, 1], grid[-1, 1])
    image = axes.imshow(field, colours, norm, origin="lower", extent=extent, aspect="auto", interpolation="nearest")
    axes.scatter(
        points[:, 0], points[:, 1], 60 if len(points) < 50 else 16, marks, cmap=colours, norm=norm, edgecolors="black"
    )
    inputs, names = (
        _captions(run.network.input_names, "input", 2),
        _captions(run.network.output_names, "output", classes),
    )
    label = f"{names[0]} (the line is at {boundary:g})" if classes == 1 else "largest output"
    bar = axes.figure.colorbar(image, label=label)
    if 1 < classes <= 20:
        bar.set_ticks(range(1, classes + 1), labels=names if run.network.output_names else None)
    axes.set(xlabel=inputs[0], ylabel=inputs[1])


def _boundary(network: Network, marks: Array) -> float:
    """The threshold, if any. Otherwise one half for outputs from 0 to 1, and zero for those of either sign."""
    if network.decision.kind == "threshold":
        return network.decision.threshold
    from_zero_to_one = network.output_activation != "tanh" and len(marks) and ((marks > -0.25) & (marks < 1.25)).all()
    return 0.5 if network.gives_probabilities or from_zero_to_one else 0.0
