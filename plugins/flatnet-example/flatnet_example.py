"""A whole flatnet backend, with nothing but `network_forward`."""

import flatnet


class Example(flatnet.Backend):
    name = "example"

    def network_forward(self, batch: list[list[float]], sizes: list[int], params: list[float]) -> list[list[float]]:
        numbers = iter(params)
        for layer in range(1, len(sizes)):
            weights = [[next(numbers) for _ in range(sizes[layer - 1])] for _ in range(sizes[layer])]
            neurons = [(row, next(numbers)) for row in weights]
            batch = [[sum(w * x for w, x in zip(ws, xs, strict=True)) + b for ws, b in neurons] for xs in batch]
            if layer < len(sizes) - 1:
                batch = [[0.0 if z < 0 else z for z in row] for row in batch]  # max(0, z) would lose NaN.
        return [[round(z, 4) for z in row] for row in batch]


@flatnet.hookimpl
def flatnet_backends() -> list[flatnet.Backend]:
    return [Example()]
