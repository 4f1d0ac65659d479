/* A layer's table has a row of biases, then a row of weights for each input. */
#if ${P}_LANES > 1
/* Compute `count` neurons, in up to eight vectors, from n inputs: the first n, or those listed in `places`.
 * A last vector reads on into the next row. Its spare lanes are stored only if there is `room` for them. */
${P}_INLINE void ${p}_neurons(
    const $T *w, long row, const $T *x, const int *places, long n, $T *y, long count, long room)
{
    const long vectors = (count + ${P}_LANES - 1) / ${P}_LANES;
    /* Few vectors take the inputs in turns, so that no sum waits for its last addition. */
    const long turns = places || n >= 8 ? 8 / vectors : 1;
    ${p}_vector sums[8];
    long i, k;
#define ${P}_ADD(input) sums[k] += ${p}_load(w + (1 + (input)) * row + k % vectors * ${P}_LANES, ${P}_LANES) * x[input]
#pragma GCC unroll 8
    for (k = 0; k < 8; ++k) sums[k] = k < vectors ? ${p}_load(w + k * ${P}_LANES, ${P}_LANES) : ${p}_zeros();
    for (i = 0; i < n - n % turns; i += turns) {
#pragma GCC unroll 8
        for (k = 0; k < 8; ++k)
            if (k < turns * vectors) ${P}_ADD(places ? places[i + k / vectors] : i + k / vectors);
    }
#pragma GCC unroll 8
    for (k = 0; k < 8; ++k)
        if (k / vectors < n % turns) ${P}_ADD(places ? places[i + k / vectors] : i + k / vectors);
#pragma GCC unroll 8
    for (k = 7; k > 0; --k)
        if (k >= vectors && k < turns * vectors) sums[(k / vectors - 1) / 2 * vectors + k % vectors] += sums[k];
#pragma GCC unroll 8
    for (k = 0; k < 8; ++k)
        if (k < vectors) ${p}_store(y + k * ${P}_LANES, sums[k], room - k * ${P}_LANES);
}

${P}_INLINE void ${p}_tiles(const $T *w, const $T *x, const int *places, long n, $T *y, long outputs, long room)
{
    const long most = 8 * ${P}_LANES, rest = outputs % most;
    long i;
    for (i = 0; i < outputs - rest; i += most) ${p}_neurons(w + i, outputs, x, places, n, y + i, most, most);
    if (rest) ${p}_neurons(w + i, outputs, x, places, n, y + i, rest, room - i);
}

/* After a ReLU, about half of the inputs are zero. A wide layer gains by listing the others in `places` first. */
${P}_INLINE void ${p}_dense(const $T *w, const $T *x, int *places, long n, $T *y, long outputs, long room)
{
    if (places) {
        long count = 0, i;
#pragma GCC unroll 4
        for (i = 0; i < n; ++i) {
            $U bits;
            __builtin_memcpy(&bits, x + i, $size);
            places[count] = (int)i;
            count += bits != 0;
        }
        ${p}_tiles(w, x, places, count, y, outputs, room);
    } else {
        ${p}_tiles(w, x, 0, n, y, outputs, room);
    }
}
#endif
