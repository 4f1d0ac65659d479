/* That is (1 + tanh(x / 2)) / 2. Below -2 it is taken as sigmoid(-x) * exp(x), so that small results keep their digits.
 * The table has 2 ** -z in 32,768ths, at every 64th from 0 to 1. */
${P}_APART long ${p}_sigmoid(int32_t *x, size_t n, long exponent)
{
    const ${p}_fixing halving = ${p}_fixing_of(exponent - 1), quartering = ${p}_fixing_of(exponent - 2);
    for (; n; --n, ++x) {
        const int32_t half = (int32_t)1 << 28, rise = ${p}_tanh_of(${p}_size_up_to_six(*x, halving));
        const uint32_t size = ${p}_size_up_to_six(*x, quartering); /* In 2 ** 24ths. */
        if (*x < 0 && size > (uint32_t)2 << 24) {
            const uint32_t z = (size >> 14) * 23637 + ((size & 0x3fff) * 23637 >> 14); /* Times log2(e). */
            const uint16_t *const at = ${p}_halving_table + (z >> 18 & 63);
            const uint32_t above = (uint16_t)${P}_READ16(at), fall = above - (uint16_t)${P}_READ16(at + 1);
            const uint32_t power = above - (fall * (z & 0x3ffff) >> 18);
            *x = (int32_t)(power * (uint32_t)((half + rise) >> 14) >> ${p}_at_most((long)(z >> 24) + 1, 31));
        } else {
            *x = *x < 0 ? half - rise : half + rise;
        }
    }
    return exponent > ${P}_NOT_FINITE / 2 ? exponent : -29;
}
