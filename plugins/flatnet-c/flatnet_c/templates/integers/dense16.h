/* Compute the sums of two neurons with 16-bit weights. */
${P}_INLINE void ${p}_sums16(const ${p}_work *work, const int16_t *w, int64_t *sums)
{
#if ${P}_DSP
#define ${P}_PAIR16(pair) \
    "ldrd %[w0], %[w1], [%[w]], #8\n" \
    "smlald %Q[sum0], %R[sum0], %[w0], " pair "\n" \
    "smlald %Q[sum1], %R[sum1], %[w1], " pair "\n"
    const int16_t *at = work->inputs, *const end = work->end;
    int64_t sum0 = 0, sum1 = 0;
    int32_t x0, x1, w0, w1;
    do {
        __asm__("ldrd %[x0], %[x1], [%[at]], #8\n" ${P}_PAIR16("%[x0]") ${P}_PAIR16("%[x1]")
            : [sum0] "+r"(sum0), [sum1] "+r"(sum1), [w] "+r"(w), [at] "+r"(at),
              [x0] "=&r"(x0), [x1] "=&r"(x1), [w0] "=&r"(w0), [w1] "=&r"(w1)
            :
            : "memory");
    } while (at != end);
    sums[0] = sum0;
    sums[1] = sum1;
#else
    /* A sum that wraps round and a sum of high halves are quicker than 64 bits, and hold as much together. */
    const ${p}_input *at = work->inputs, *const end = work->end;
    uint32_t wrapped0 = 0, wrapped1 = 0;
    int32_t high0 = 0, high1 = 0;
#if ${P}_M0
#define ${P}_M0_ADD16(wrapped, high) \
    "muls %[h], %[x]\n add " wrapped ", %[h]\n asrs %[h], %[h], #16\n add " high ", %[h]\n"
    ${P}_M0_LOOP(${P}_M0_ADD16, wrapped0, high0, wrapped1, high1)
#else
    for (; at != end; ++at) {
        int32_t product = (int32_t)${P}_HALF(w, at->place) * at->value;
        wrapped0 += (uint32_t)product;
        high0 += product >> 16;
        product = (int32_t)${P}_HALF(w + 2, at->place) * at->value;
        wrapped1 += (uint32_t)product;
        high1 += product >> 16;
    }
#endif
    sums[0] = (int64_t)high0 * 65536 + (uint32_t)(wrapped0 - ((uint32_t)high0 << 16));
    sums[1] = (int64_t)high1 * 65536 + (uint32_t)(wrapped1 - ((uint32_t)high1 << 16));
#endif
}

/* The last byte of a neuron's word is a further shift for its sum. */
${P}_INLINE int32_t ${p}_finish16(const ${p}_work *work, int64_t sum, const int32_t *at, int32_t *y, int32_t largest)
{
    const int32_t word = ${P}_READ32(at);
    const int shift = ${p}_at_most(work->ending.sum_shift + (word & 0xff), 63);
    return ${p}_finish(&work->ending, (int32_t)(sum >> shift), word, y, largest);
}

${P}_APART void ${p}_dense16(${p}_work *work, const int16_t *w, const int32_t *words, int32_t *y, long outputs)
{
    for (; outputs > 0; outputs -= 2, w += work->row, words += 2, y += 2) {
        int64_t sums[2];
        ${p}_sums16(work, w, sums);
        work->largest = ${p}_finish16(work, sums[0], words, y, work->largest);
        if (outputs > 1) work->largest = ${p}_finish16(work, sums[1], words + 1, y + 1, work->largest);
    }
}
