"""The options that several commands share, each declared once."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, TypedDict

from typer import Argument, Option

import flatnet

Model = Annotated[Path, Argument(metavar="MODEL", help="A model file, or a flat list with --sizes.", readable=False)]
Inputs = Annotated[Path | None, Option("--inputs", metavar="FILE", help="Rows of inputs.", readable=False)]
Expected = Annotated[
    Path | None, Option("--expected", metavar="FILE", help="The producer's own outputs for those rows.", readable=False)
]
AsJson = Annotated[bool, Option("--json", help="Print JSON for programs.")]

ModelOptions = flatnet.ModelKeywords


class TableOptions(TypedDict):
    columns: str | None
    header: bool | None


def _text(flag: str, metavar: str, help: str) -> Any:
    return Option(flag, metavar=metavar, help=help)


def _model_options(
    sizes: Annotated[str | None, _text("--sizes", "4,8,3", "Layer widths, the input's first.")] = None,
    layout: Annotated[str | None, _text("--layout", "NAME", "The order of a flat list; see `flatnet plugins`.")] = None,
    no_bias: Annotated[bool, Option("--no-bias", help="The flat list has no biases.")] = False,
    skip: Annotated[bool, Option("--skip", help="The flat list is R nnet's, with skip = TRUE.")] = False,
    activation: Annotated[str | None, _text("--activation", "NAMES", "For all hidden layers, or one for each.")] = None,
    output_activation: Annotated[str | None, _text("--output-activation", "NAME", "For the last layer.")] = None,
    dtype: Annotated[str | None, _text("--dtype", "TYPE", "Cast to float32 or float64.")] = None,
    format: Annotated[
        str | None, _text("--format", "NAME", "The model's format, if the file does not show it.")
    ] = None,
    key: Annotated[str | None, _text("--key", "NAMES", "Which arrays, or which prefix, to read from the file.")] = None,
    layers: Annotated[
        str | None, _text("--layers", "fc1,bn1,relu,fc2", "What forward does with a state dict, in order.")
    ] = None,
    graph_output: Annotated[
        str | None, _text("--graph-output", "NAME", "Which output of a model with several.")
    ] = None,
    input_mean: Annotated[
        str | None, _text("--input-mean", "VALUES", "Subtract from the inputs: one number, a list or a file.")
    ] = None,
    input_std: Annotated[str | None, _text("--input-std", "VALUES", "Then divide the inputs by this.")] = None,
    output_std: Annotated[str | None, _text("--output-std", "VALUES", "Multiply the outputs by this.")] = None,
    output_mean: Annotated[str | None, _text("--output-mean", "VALUES", "Then add this to the outputs.")] = None,
    preprocess: Annotated[
        list[str] | None,
        _text("--preprocess", "[COLUMN=]FILE", "A pickled transformer. Repeat it, in the order they run."),
    ] = None,
    postprocess: Annotated[
        str | None, _text("--postprocess", "FILE", "The target's pickled scaler or LabelEncoder, to undo.")
    ] = None,
    categories: Annotated[
        list[str] | None, _text("--categories", "COLUMN=a,b,c", "Categories that lived only in code. Repeat it.")
    ] = None,
    input_names: Annotated[
        str | None, _text("--input-names", "NAMES", "Name the inputs, to match columns by name: a list or a file.")
    ] = None,
    output_names: Annotated[str | None, _text("--output-names", "NAMES", "Name the outputs, or classes.")] = None,
    threshold: Annotated[
        float | None, _text("--threshold", "X", "Predict the second class, or each label, above this score.")
    ] = None,
) -> ModelOptions:
    return ModelOptions(
        sizes=sizes,
        layout=layout,
        bias=not no_bias,
        skip=skip,
        activation=activation,
        output_activation=output_activation,
        dtype=dtype,
        format=format,
        key=key,
        layers=layers,
        graph_output=graph_output,
        input_mean=input_mean,
        input_std=input_std,
        output_std=output_std,
        output_mean=output_mean,
        preprocess=preprocess,
        postprocess=postprocess,
        categories=categories,
        input_names=input_names,
        output_names=output_names,
        threshold=threshold,
    )


def _table_options(
    columns: Annotated[
        str | None, _text("--columns", "NAMES", "The input columns, by name or by number from 1, such as 2-5.")
    ] = None,
    header: Annotated[
        bool | None, Option("--header/--no-header", help="Settle a first row that could be either.", show_default=False)
    ] = None,
) -> TableOptions:
    return TableOptions(columns=columns, header=header)


_GROUPS: dict[type, Callable[..., object]] = {ModelOptions: _model_options, TableOptions: _table_options}


def expand_options(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer each group's options in place of the one parameter through which a command receives them."""
    declared = inspect.signature(command).parameters.values()
    groups = {each.name: _GROUPS[each.annotation] for each in declared if each.annotation in list(_GROUPS)}
    members = {name: inspect.signature(build).parameters for name, build in groups.items()}

    @wraps(command)
    def expanded(**values: Any) -> None:
        built = {name: build(**{key: values.pop(key) for key in members[name]}) for name, build in groups.items()}
        command(**values, **built)

    flat = [each for each in declared if each.name not in groups] + [
        each for group in members.values() for each in group.values()
    ]
    expanded.__signature__ = inspect.Signature([each.replace(kind=each.KEYWORD_ONLY) for each in flat])  # type: ignore[attr-defined]
    expanded.__annotations__ = {each.name: each.annotation for each in flat}
    return expanded
