// Run net.mjs, in the working folder, as `running.py` asks in the files beside it.
import { readFileSync, writeFileSync } from "node:fs";

const net = await import("./net.mjs");
const { count, width, texts, predicts } = JSON.parse(readFileSync("request.json", "utf8"));
const numbers = new Float64Array(new Uint8Array(readFileSync("numbers")).buffer);
net.WHOLE_NUMBERS?.splice(0);
const names = net.INPUT_NAMES;

const rows = Array.from({ length: count }, (_, row) => {
    const cells = Array.from({ length: width }, (_, at) => texts[at]?.[row] ?? numbers[row * width + at]);
    return names?.length === width ? Object.fromEntries(names.map((name, at) => [name, cells[at]])) : cells;
});
const refused = [], scores = [], predictions = [];
for (const [place, row] of rows.entries()) {
    try {
        scores.push(net.forward(row));
    } catch (error) {
        if (!/^(The row|Column) /.test(error.message)) throw error;
        refused.push(place);
        continue;
    }
    if (predicts) predictions.push(net.predict(row));
}
writeFileSync("scores", Float64Array.from(scores.flat()));
const exactly = (_, value) => (typeof value === "bigint" ? String(value) : value);
writeFileSync("reply.json", JSON.stringify({ names, predictions, refused }, exactly));
