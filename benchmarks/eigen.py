"""The same network on fixed-size Eigen matrices, which is what RTNeural runs on."""

FLAGS = ["-x", "c++", "-DNDEBUG", "-I/usr/include/eigen3"]
_ACTIVATIONS = {"relu": ".cwiseMax(0.0f)", "tanh": ".array().tanh().matrix()", "identity": ""}


def header(network):
    """Return C++ that defines eigen_forward(input, output)."""
    tables, statements = [], [f"const Eigen::Map<const Eigen::Matrix<float, {network.sizes[0]}, 1>> a0(input);"]
    for number, layer in enumerate(network.layers, 1):
        outputs = len(layer.biases)
        for name, values in ((f"w{number}", layer.weights), (f"b{number}", layer.biases[:, None])):
            numbers = ",".join(f"{value:.9e}f" for value in values.T.ravel())
            tables.append(f"static const float {name}_values[] = {{{numbers}}};")
            tables.append(f"static const Eigen::Matrix<float, {outputs}, {values.shape[1]}> {name}({name}_values);")
        statements += [
            f"Eigen::Matrix<float, {outputs}, 1> a{number};",
            f"a{number}.noalias() = w{number} * a{number - 1} + b{number};",
            f"a{number} = a{number}{_ACTIVATIONS[layer.activation]};",
        ]
    statements.append(f"Eigen::Matrix<float, {outputs}, 1>::Map(output) = a{number};")
    function = ["static inline void eigen_forward(const float *input, float *output) {", *statements, "}"]
    return "\n".join(["#define EIGEN_STACK_ALLOCATION_LIMIT 0", "#include <Eigen/Dense>", *tables, *function, ""])
