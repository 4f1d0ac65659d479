"""``flatnet inspect``"""

import flatnet
from flatnet.cli.console import show_report, warn_about_plugins
from flatnet.cli.shared_options import AsJson, Inputs, Model, ModelOptions, TableOptions


def inspect(
    model: Model, options: ModelOptions, table: TableOptions, inputs: Inputs = None, as_json: AsJson = False
) -> None:
    """Show a model's layers, index ranges and weights.

    With --inputs, also show what each layer gives, and the neurons that are dead or saturated on every row.

    \b
    Examples:
      flatnet inspect model.onnx
      flatnet inspect model.onnx --inputs rows.csv
      flatnet inspect params.txt --sizes 4,8,3 --json
    """
    warn_about_plugins()
    show_report(flatnet.inspect(model, inputs, **table, **options), as_json)
