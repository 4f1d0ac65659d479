"""Models for the tests of the Keras and TFLite plugins. Each is given Keras 2 or Keras 3 to build with."""

import numpy as np

ACTIVATIONS = "relu relu6 leaky_relu elu selu swish gelu mish softplus softsign sigmoid tanh exponential log_softmax"


def stack(keras, *layers):
    return keras.Sequential([keras.Input((4,)), keras.layers.Dense(6), *layers, keras.layers.Dense(3)])


def activations(keras, layers):
    return stack(keras, *(layers.Dense(6, name) for name in ACTIVATIONS.split()), layers.Activation("softmax"))


def activation_layers(keras, layers):
    return stack(
        keras,
        *(layers.LeakyReLU(), layers.ELU(0.5), layers.Dense(6, layers.LeakyReLU(0.1)), layers.PReLU()),
        *(layers.ReLU(2.0, 0.25), layers.Dense(6, use_bias=False), layers.ReLU(6.0), layers.Softmax()),
    )


def preprocessing(keras, layers):
    adapted = layers.Normalization()
    adapted.adapt(np.random.default_rng(0).normal(1, [1, 2, 3, 0.5], (50, 4)))
    before = [layers.Rescaling(0.5, -1), adapted, layers.Normalization(None, 0.5, 2.0), layers.GaussianNoise(1)]
    middle = [layers.Dense(6), layers.BatchNormalization(), layers.ReLU(), layers.Dropout(0.5), layers.Dense(5, "tanh")]
    after = [layers.BatchNormalization(center=False), layers.ActivityRegularization(0.1), layers.Dense(3)]
    undone = layers.Normalization(mean=[1, 2, 3], variance=[4, 5, 6], invert=True)
    return keras.Sequential([keras.Input((4,)), *before, *middle, *after, undone])


def layer_norms(keras, layers):
    norms = [
        layers.LayerNormalization(),
        layers.LayerNormalization(epsilon=1e-6),
        layers.LayerNormalization(scale=False),
    ]
    return stack(keras, *(part for norm in norms for part in (norm, layers.Activation("tanh"))))


def image(keras, layers):
    reshaping = [layers.Reshape((3, -1)), layers.Flatten()]
    return keras.Sequential([keras.Input((2, 3, 1)), layers.Rescaling(1 / 255), *reshaping, layers.Dense(2, "sigmoid")])


def one_step_sequence(keras, layers):
    return keras.Sequential([keras.Input((1, 4)), layers.Dense(5, "relu"), layers.Dense(2)])


def residual(keras, layers):
    given, late, shared = keras.Input((4,)), layers.Dense(5), layers.Dense(5, "gelu")
    hidden = layers.Dense(5, "relu")(given)
    hidden = layers.Add()([late(shared(hidden)), hidden])
    hidden = layers.Subtract()([shared(hidden), layers.Dense(5)(hidden)])
    return keras.Model(given, layers.Dense(3)(layers.Average()([hidden, layers.Dense(5, "tanh")(hidden)])))


def nested(keras, layers):
    inner = keras.Sequential([keras.Input((6,)), layers.Dense(6, "tanh"), layers.BatchNormalization(), layers.Dense(6)])
    inner.layers[0].trainable = False
    given = keras.Input((6,))
    block = keras.Model(given, layers.Add()([given, inner(given)]))
    return stack(keras, block, keras.Sequential([layers.Dense(6, "relu")]))


def two_inputs(keras, layers):
    state, action = keras.Input((3,)), keras.Input((2,))
    joined = layers.Concatenate()([layers.Dense(4, "relu")(action), layers.Dense(3, "relu")(state)])
    return keras.Model([state, action], layers.Dense(1)(joined))


def hard_activations(keras, layers):
    """Keras 2 has no hard_swish."""
    swish = [layers.Dense(6, "hard_swish")] if hasattr(keras.activations, "hard_swish") else []
    return stack(
        keras, *swish, layers.Dense(6, "hard_sigmoid"), layers.Rescaling(8, -4), layers.Activation("hard_sigmoid")
    )


def unit_norm(keras, layers):
    return stack(keras, layers.UnitNormalization())


def nerf(keras, layers):
    given = keras.Input((4,))
    hidden = layers.Dense(6, "relu")(layers.Dense(6, "relu")(given))
    return keras.Model(given, layers.Dense(3)(layers.Dense(6, "relu")(layers.Concatenate()([given, hidden]))))


def densenet(keras, layers):
    features = given = keras.Input((4,))
    for activation in ("relu", "tanh", "elu"):
        features = layers.Concatenate()([features, layers.Dense(3, activation)(features)])
    return keras.Model(given, layers.Dense(2)(features))


_BUILDERS = (
    activations,
    activation_layers,
    preprocessing,
    layer_norms,
    image,
    one_step_sequence,
    residual,
    nested,
    two_inputs,
    hard_activations,
    unit_norm,
    nerf,
    densenet,
)
MODELS = {build.__name__: build for build in _BUILDERS}


def randomised(model):
    """Keras starts biases at 0 and gains at 1, which would hide a reader that drops them."""
    random = np.random.default_rng(0)
    for weight in model.weights:
        if not weight.name.split("/")[-1].startswith(("mean", "variance", "count")):
            values = random.normal(0, 0.6, weight.shape)
            weight.assign((np.abs(values) + 0.3 if "variance" in weight.name else values).astype(weight.numpy().dtype))
    return model


def built(name, keras):
    return randomised(MODELS[name](keras, keras.layers))


def inputs_for(model):
    """Return some rows, and the same as the model takes them."""
    random = np.random.default_rng(1)
    inputs = [random.normal(0, 2, (20, *each.shape[1:])).astype("float32") for each in model.inputs]
    return np.hstack([each.reshape(20, -1) for each in inputs]), inputs if len(inputs) > 1 else inputs[0]
