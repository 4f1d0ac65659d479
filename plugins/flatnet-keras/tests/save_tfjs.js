// Save a TF.js layers model as model.json and weights.bin, with some rows and its outputs in results.json.
const fs = require("fs");
const tf = require("@tensorflow/tfjs-core");
require("@tensorflow/tfjs-backend-cpu");
const { input, layers, model, sequential } = require("@tensorflow/tfjs-layers");

const MODELS = {
  sequential() {
    const names = ["relu6", "elu", "selu", "softplus", "softsign", "swish", "mish", "gelu", "gelu_new", "logSoftmax"];
    return sequential({
      layers: [
        layers.dense({ inputShape: [4], units: 6 }),
        layers.batchNormalization(),
        layers.dropout({ rate: 0.5 }),
        layers.leakyReLU(),
        layers.prelu(),
        layers.reLU({ maxValue: 2 }),
        ...names.map((activation) => layers.dense({ units: 6, activation })),
        layers.softmax(),
      ],
    });
  },
  hard() {
    const first = layers.dense({ inputShape: [4], units: 6, activation: "hardSigmoid" });
    return sequential({ layers: [first, layers.dense({ units: 2 })] });
  },
  functional() {
    const inputs = input({ shape: [4] });
    const hidden = layers.dense({ units: 5, useBias: false }).apply(inputs);
    const inner = sequential({ layers: [layers.dense({ inputShape: [5], units: 5, activation: "tanh" })] });
    const sum = layers.add().apply([hidden, inner.apply(hidden)]);
    return model({ inputs, outputs: layers.dense({ units: 2 }).apply(layers.layerNormalization().apply(sum)) });
  },
};

const network = MODELS[process.argv[2]]();
network.weights.forEach((weight, seed) => {
  const low = weight.name.includes("variance") ? 0.5 : -0.8;
  weight.write(tf.randomUniform(weight.shape, low, 1, "float32", seed + 1));
});
const rows = tf.randomNormal([20, 4], 0, 2, "float32", 1);
fs.writeFileSync("results.json", JSON.stringify([rows.arraySync(), network.predict(rows).arraySync()]));
network.save(
  tf.io.withSaveHandler(async (saved) => {
    const manifest = [{ paths: ["weights.bin"], weights: saved.weightSpecs }];
    fs.writeFileSync("model.json", JSON.stringify({ modelTopology: saved.modelTopology, weightsManifest: manifest }));
    fs.writeFileSync("weights.bin", Buffer.from(tf.io.CompositeArrayBuffer.join(saved.weightData)));
  }),
);
