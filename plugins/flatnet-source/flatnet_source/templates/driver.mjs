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
writeFileSync("scores", Float64Array.from(rows.flatMap((row) => net.forward(row))));
const predictions = predicts ? rows.map((row) => net.predict(row)) : [];
const exactly = (_, value) => (typeof value === "bigint" ? String(value) : value);
writeFileSync("reply.json", JSON.stringify({ names, predictions }, exactly));
