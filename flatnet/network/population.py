"""The architecture that the members of a population share."""

from dataclasses import dataclass

from flatnet.activations.activation import Activation
from flatnet.base.arrays import Array, DType, require_finite
from flatnet.network.layouts import Layout
from flatnet.network.network import Network
from flatnet.network.sizes import Sizes, count_params


@dataclass(frozen=True)
class Population:
    """Everything about a set of networks but their parameters, which arrive as one row for each member."""

    sizes: Sizes
    dtype: DType
    activations: tuple[Activation, ...]
    _layout: Layout
    _bias: bool

    @property
    def param_count(self) -> int:
        return count_params(self.sizes, self._bias)

    def split(self, params: Array) -> list[tuple[Array, Array]]:
        """Return each layer's weights ``[..., out, in]`` and biases ``[..., out]``. The weights are views."""
        return self._layout.split(params, self.sizes, self._bias)

    def member(self, params: Array) -> Network:
        layers = zip(self.split(params), self.activations, strict=True)
        return Network.from_layers((*arrays, activation) for arrays, activation in layers)

    def require_finite(self, params: Array) -> None:
        """Raise the usual error if any parameter is NaN or infinite."""
        require_finite(params, "The population's parameter array")
