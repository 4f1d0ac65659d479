/* Multiply negative values by slopes in 32,768ths. With a `step` of 0, all have the same one. */
static inline void ${p}_sloped(int32_t *x, size_t n, const int32_t *slopes, int step)
{
    for (; n; --n, ++x, slopes += step) {
        const int32_t slope = ${P}_READ32(slopes);
        if (*x < 0) *x = (*x >> 15) * slope + ((*x & 0x7fff) * slope >> 15);
    }
}
