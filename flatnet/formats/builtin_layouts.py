"""The built-in layouts, registered as any plugin's are."""

from flatnet.network.layouts import NATIVE, Layout
from flatnet.registry.hooks import hookimpl

FANN = Layout("fann", "by_neuron", "last_in_neuron", description="FANN")
GENANN = Layout("genann", "by_neuron", "first_in_neuron", negated_biases=True, description="genann")


@hookimpl
def flatnet_layouts() -> list[Layout]:
    return [
        NATIVE,
        Layout("keras", "by_input", "after_layer", description="Keras get_weights, PyGAD kerasga, Flux"),
        Layout("sklearn-packed", "by_input", "at_end", description="scikit-learn coefs_ + intercepts_"),
        Layout("matlab", "by_input", "before_layer", description="MATLAB getwb, [Theta1(:); Theta2(:)]"),
        Layout(
            "flax",
            "by_input",
            "before_layer",
            layer_key=str,
            description="Flax ravel_pytree of Dense_0, Dense_1, ... run in that order",
        ),
        Layout("r-nnet", "by_neuron", "first_in_neuron", description="R nnet"),
        GENANN,
        FANN,
    ]
