// Time net.mjs beside its peers, for source_code.py. `race` times calls, and `start NAME` the way to a first answer.
import { readFileSync } from "node:fs";

const read = (name) => JSON.parse(readFileSync(name, "utf8"));
const rows = read("rows.json"), layers = read("layers.json"), width = rows[0].length;

async function tfjs(backend) {
    const tf = await import("@tensorflow/tfjs");
    tf.enableProdMode();
    if (backend === "wasm") await import("@tensorflow/tfjs-backend-wasm");
    await tf.setBackend(backend);
    const tensors = layers.map(([weights, biases, activation]) => [tf.tensor(weights), tf.tensor(biases), activation]);
    const run = (flat) => tf.tidy(() => {
        let x = tf.tensor2d(flat, [flat.length / width, width]);
        for (const [b, bias, activation] of tensors) {
            x = tf.fused.matMul({ a: x, b, bias, activation: activation === "relu" ? "relu" : "linear" });
            if (activation === "tanh") x = tf.tanh(x);
        }
        return x.dataSync();
    });
    return { prepare: () => { tf.setBackend(backend); }, one: run, batch: run };
}

// Each takes rows in the form that suits it best: a typed array, or for our batches a list of them.
const CONTENDERS = {
    async flatnet() {
        const { forward } = await import("./net.mjs");
        return { one: forward, batch: (_, listed) => listed.map((row) => forward(row)) };
    },
    async "onnxruntime-web"() {
        const ort = await import("onnxruntime-web");
        const session = await ort.InferenceSession.create(readFileSync("net.onnx"));
        const run = async (flat) => {
            const { output } = await session.run({ input: new ort.Tensor(flat, [flat.length / width, width]) });
            return output.data;
        };
        return { one: run, batch: run };
    },
    "TF.js": () => tfjs("cpu"),
    "TF.js with WebAssembly": () => tfjs("wasm"),
};

const listed = rows.map((row) => Float32Array.from(row)), flat = Float32Array.from(rows.flat());

async function seconds(call, duration) {
    const start = performance.now();
    let calls = 0;
    do {
        for (const stop = 2 * calls + 1; calls < stop; calls++) {
            const result = call(calls);
            if (result instanceof Promise) await result;
        }
    } while (performance.now() - start < duration);
    return (performance.now() - start) / calls / 1000;
}

async function race() {
    const contenders = {}, samples = { one: {}, batch: {} };
    for (const [name, load] of Object.entries(CONTENDERS)) contenders[name] = await load();
    const wanted = contenders.flatnet.one(listed[0]);
    for (let round = 0; round < 6; round++) {
        for (const [name, { prepare, one, batch }] of Object.entries(contenders)) {
            await prepare?.();
            const got = await one(listed[0]);
            if (wanted.some((score, i) => !(Math.abs(score - got[i]) < 1e-4))) throw new Error(`${name} disagrees.`);
            // A new row each time, so that no branch can be learned.
            (samples.one[name] ??= []).push(await seconds((call) => one(listed[call % listed.length]), round ? 40 : 300));
            (samples.batch[name] ??= []).push(await seconds(() => batch(flat, listed), 20));
        }
    }
    const median = (times) => times.slice(1).sort((a, b) => a - b)[2];
    const medians = (byName) => Object.fromEntries(Object.entries(byName).map(([name, times]) => [name, median(times)]));
    return { one: medians(samples.one), batch: medians(samples.batch) };
}

async function start(name) {
    const before = performance.now();
    await (await CONTENDERS[name]()).one(listed[0]);
    return (performance.now() - before) / 1000;
}

console.log(JSON.stringify(process.argv[2] === "race" ? await race() : await start(process.argv[3])));
process.exit(0);
