/* Each 16-bit weight is 256 * a + b, where a and b belong to two neurons. The sum over whole weights is then
 * 256 * A + B, and the sum over their low bytes is B. That takes fewer instructions than unpacking both.
 *
 * ${p}_sums8 adds to four neurons' sums the products of some inputs, few enough that nothing overflows. */
#if ${P}_DSP
#define ${P}_PAIR(pair) \
    "ldrd %[w0], %[w1], [%[w]], #8\n" \
    "smlad %[both0], %[w0], " pair ", %[both0]\n" \
    "smlad %[both1], %[w1], " pair ", %[both1]\n" \
    "sxtb16 %[w0], %[w0]\n" \
    "sxtb16 %[w1], %[w1]\n" \
    "smlad %[low0], %[w0], " pair ", %[low0]\n" \
    "smlad %[low1], %[w1], " pair ", %[low1]\n"
#define ${P}_FOUR "ldrd %[x0], %[x1], [%[at]], #8\n" ${P}_PAIR("%[x0]") ${P}_PAIR("%[x1]")
#define ${P}_ADD8(steps) \
    __asm__(steps \
        : [both0] "+r"(both0), [both1] "+r"(both1), [low0] "+r"(low0), [low1] "+r"(low1), [w] "+r"(w), \
          [at] "+r"(at), [x0] "=&r"(x0), [x1] "=&r"(x1), [w0] "=&r"(w0), [w1] "=&r"(w1) \
        : \
        : "memory")

${P}_INLINE void ${p}_sums8(const ${p}_work *work, const int16_t *w, size_t first, size_t count, int32_t *sums)
{
    const int16_t *at = work->inputs + first;
    const int16_t *const end = at + count, *const end_of_sixteens = end - count % 16;
    int32_t both0 = 0, low0 = 0, both1 = 0, low1 = 0, x0, x1, w0, w1;
    w += 2 * first;
    while (at != end_of_sixteens) ${P}_ADD8(${P}_FOUR ${P}_FOUR ${P}_FOUR ${P}_FOUR);
    while (at != end) ${P}_ADD8(${P}_FOUR);
#else
${P}_INLINE void ${p}_sums8(const ${p}_work *work, const int16_t *w, size_t first, size_t count, int32_t *sums)
{
    const ${p}_input *at = work->inputs + first, *const end = at + count;
    int32_t both0 = 0, low0 = 0, both1 = 0, low1 = 0;
#if ${P}_M0
#define ${P}_M0_ADD8(both, low) \
    "sxtb %[t], %[h]\n muls %[h], %[x]\n muls %[t], %[x]\n add " both ", %[h]\n add " low ", %[t]\n"
    ${P}_M0_LOOP(${P}_M0_ADD8, both0, low0, both1, low1)
#else
    for (; at != end; ++at) {
        const int16_t x = at->value, w0 = ${P}_HALF(w, at->place), w1 = ${P}_HALF(w + 2, at->place);
        both0 += (int32_t)w0 * x;
        low0 += (int32_t)(int8_t)w0 * x;
        both1 += (int32_t)w1 * x;
        low1 += (int32_t)(int8_t)w1 * x;
    }
#endif
#endif
    sums[0] += (both0 - low0) >> 8;
    sums[1] += low0;
    sums[2] += (both1 - low1) >> 8;
    sums[3] += low1;
}

/* The last byte of a neuron's word is the factor for its sum. */
${P}_INLINE int32_t ${p}_finish8(const ${p}_ending *ending, int32_t sum, const int32_t *at, int32_t *y, int32_t largest)
{
    const int32_t word = ${P}_READ32(at);
    return ${p}_finish(ending, (sum >> ending->sum_shift) * (word & 0xff), word, y, largest);
}

${P}_APART void ${p}_dense8(${p}_work *work, const int16_t *w, const int32_t *words, int32_t *y, long outputs)
{
    const size_t count = (size_t)(work->end - work->inputs);
    int32_t largest = work->largest;
    work->ending.sum_shift = ${p}_at_most(work->ending.sum_shift, 31);
    for (; outputs > 0; outputs -= 4, w += work->row, words += 4, y += 4) {
        int32_t sums[4] = {0, 0, 0, 0};
        ${p}_ending ending;
#if $is_wide
        size_t done;
        for (done = 0; done < count; done += $most_in_a_sum)
            ${p}_sums8(work, w, done, count - done < $most_in_a_sum ? count - done : $most_in_a_sum, sums);
#else
        ${p}_sums8(work, w, 0, count, sums);
#endif
        ending = work->ending; /* A copy is not read again after each store. */
        largest = ${p}_finish8(&ending, sums[0], words, y, largest);
        if (outputs > 1) largest = ${p}_finish8(&ending, sums[1], words + 1, y + 1, largest);
        if (outputs > 2) largest = ${p}_finish8(&ending, sums[2], words + 2, y + 2, largest);
        if (outputs > 3) largest = ${p}_finish8(&ending, sums[3], words + 3, y + 3, largest);
    }
    work->largest = largest;
}
