"""Turn rows into columns and back, within registers."""

from flatnet_jit.code import Code, Pointer, Value
from flatnet_jit.machine import Machine


def transposed(vectors: list[Value]) -> list[Value]:
    """Transpose each square that lies across the vectors: swap its off-diagonal halves, then quarters, and so on."""
    count, lanes = len(vectors), vectors[0].type.count
    for size in (count >> shift for shift in range(1, count.bit_length())):
        for upper in (place for place in range(count) if not place & size):
            a, b = vectors[upper], vectors[upper + size]
            vectors[upper] = a.shuffle(b, [lanes + lane - size if lane & size else lane for lane in range(lanes)])
            vectors[upper + size] = a.shuffle(
                b, [lanes + lane if lane & size else lane + size for lane in range(lanes)]
            )
    return vectors


def joined(vectors: list[Value]) -> Value:
    """Lay vectors end to end. Where their number is not a power of two, the last one fills the rest."""
    while len(vectors) > 1:
        seconds = [*vectors[1::2], vectors[-1]]
        vectors = [a.shuffle(b, range(2 * a.type.count)) for a, b in zip(vectors[::2], seconds, strict=False)]
    return vectors[0]


def _piece(m: Machine, width: int) -> int:
    """How many of a row's values move together, or 0 if rows are so short that whole vectors hold several."""
    piece = max(m.lanes // 2, 16 // m.dtype.itemsize)
    return piece if width >= piece else 0


def to_columns(code: Code, m: Machine, rows: Pointer, columns: Pointer, width: int) -> None:
    """Move one vector's worth of close-packed rows into a tile."""
    if not (piece := _piece(m, width)):
        values = joined([rows.vector(number * m.lanes, m.lanes) for number in range(width)])
        for feature in range(width):
            columns[feature * m.tile] = values.pick(range(feature, width * m.lanes, width))
        return
    with code.count(0, width, piece) as nominal:
        first = nominal.at_most(width - piece)
        given, results = rows + first, columns + first * m.tile
        pieces = [given.vector(row * width, piece) for row in range(m.lanes)]
        for feature, vector in enumerate(transposed([joined(pieces[row::piece]) for row in range(piece)])):
            results[feature * m.tile] = vector


def to_rows(code: Code, m: Machine, rows: Pointer, columns: Pointer, width: int) -> None:
    """The reverse of `to_columns`."""
    if not (piece := _piece(m, width)):
        values = joined([columns.vector(feature * m.tile, m.lanes) for feature in range(width)])
        order = [feature * m.lanes + row for row in range(m.lanes) for feature in range(width)]
        for start in range(0, len(order), m.lanes):
            rows[start] = values.pick(order[start : start + m.lanes])
        return
    with code.count(0, width, piece) as nominal:
        first = nominal.at_most(width - piece)
        given, results = columns + first * m.tile, rows + first
        vectors = transposed([given.vector(feature * m.tile, m.lanes) for feature in range(piece)])
        for row in range(m.lanes):
            start = row - row % piece
            results[row * width] = vectors[row % piece].pick(range(start, start + piece))
