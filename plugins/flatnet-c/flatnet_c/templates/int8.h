/* A word holds two 16-bit halves: two rounded inputs, or the weights for them. Each half of a word of weights is
 * 256 * a + b, where a and b belong to two neurons. The sum over whole halves is then 256 * A + B, and the sum over
 * their low bytes is B. That takes fewer instructions than unpacking both.
 *
 * ${P}_STEP adds four inputs to the sums of four neurons, and moves on through both. */
#if defined(__GNUC__) && defined(__thumb2__) && defined(__ARM_FEATURE_SIMD32) && !defined(${P}_PORTABLE)
#define ${P}_PAIR(pair) \
    "ldrd %[w0], %[w1], [%[w]], #8\n" \
    "smlad %[both0], %[w0], " pair ", %[both0]\n" \
    "smlad %[both1], %[w1], " pair ", %[both1]\n" \
    "sxtb16 %[w0], %[w0]\n" \
    "sxtb16 %[w1], %[w1]\n" \
    "smlad %[low0], %[w0], " pair ", %[low0]\n" \
    "smlad %[low1], %[w1], " pair ", %[low1]\n"
#define ${P}_STEP() \
    do { \
        uint32_t x0, x1, w0, w1; \
        __asm__("ldrd %[x0], %[x1], [%[at]], #8\n" ${P}_PAIR("%[x0]") ${P}_PAIR("%[x1]") \
            : [both0] "+r"(both0), [both1] "+r"(both1), [low0] "+r"(low0), [low1] "+r"(low1), [w] "+r"(w), \
              [at] "+r"(at), [x0] "=&r"(x0), [x1] "=&r"(x1), [w0] "=&r"(w0), [w1] "=&r"(w1) \
            : \
            : "memory"); \
    } while (0)
#else
/* The last bits of a word as a signed number, whose sign is the bit given. */
static inline int32_t ${p}_signed(uint32_t word, uint32_t sign)
{
    return (int32_t)((word & (2 * sign - 1)) ^ sign) - (int32_t)sign;
}

static inline void ${p}_add_pair(uint32_t weights, uint32_t pair, int32_t *both, int32_t *low)
{
    const int32_t first = ${p}_signed(pair, 0x8000u), second = ${p}_signed(pair >> 16, 0x8000u);
    *both += ${p}_signed(weights, 0x8000u) * first + ${p}_signed(weights >> 16, 0x8000u) * second;
    *low += ${p}_signed(weights, 0x80u) * first + ${p}_signed(weights >> 16, 0x80u) * second;
}

#define ${P}_STEP() \
    do { \
        ${p}_add_pair(${P}_READ_WORD(w), at[0], &both0, &low0); \
        ${p}_add_pair(${P}_READ_WORD(w + 1), at[0], &both1, &low1); \
        ${p}_add_pair(${P}_READ_WORD(w + 2), at[1], &both0, &low0); \
        ${p}_add_pair(${P}_READ_WORD(w + 3), at[1], &both1, &low1); \
        w += 4; \
        at += 2; \
    } while (0)
#endif

static inline uint32_t ${p}_bits_of(float z)
{
    union { float value; uint32_t bits; } both;
    both.value = z;
    return both.bits;
}

/* Round n inputs to whole numbers from -levels to levels, two to a word. Return what one of them stands for. */
static inline float ${p}_quantize(const float *x, long n, float levels, uint32_t *pairs)
{
    const float rounder = 12582912.0f; /* Adding it leaves the nearest whole number in the last bits. */
    const float *const end = x + n, *at;
    union { float value; uint32_t bits; } largest;
    float scale;
    largest.value = $least;
    largest.bits <<= 1; /* Without their signs, the bits of floats sort as their sizes do, with NaN on top. */
    at = x;
    do {
        const uint32_t size = ${p}_bits_of(*at) << 1;
        if (size > largest.bits) largest.bits = size;
    } while (++at != end);
    largest.bits >>= 1;
    scale = levels / largest.value;
    if (n % 4) pairs[n / 4 * 2 + 1] = 0; /* The sums go four inputs at a time. */
    if (largest.bits >= 0x7f800000UL) { /* The result is NaN. Zeros keep the sums in range on the way. */
        for (; n > 0; n -= 2) *pairs++ = 0;
        return NAN;
    }
    for (at = x; at != end - n % 2; at += 2)
        *pairs++ = (${p}_bits_of(at[0] * scale + rounder) & 0xffffu) | ${p}_bits_of(at[1] * scale + rounder) << 16;
    if (n % 2) *pairs = ${p}_bits_of(at[0] * scale + rounder) & 0xffffu;
    return largest.value / levels;
}

/* Add to four neurons' sums the products of some pairs of inputs, few enough that nothing overflows. */
static inline void ${p}_sums(const uint32_t *w, const uint32_t *at, long count, float *sums)
{
    const uint32_t *const end = at + count, *const end_of_eights = end - count % 8;
    int32_t both0 = 0, low0 = 0, both1 = 0, low1 = 0;
    while (at != end_of_eights) {
        ${P}_STEP();
        ${P}_STEP();
        ${P}_STEP();
        ${P}_STEP();
    }
    while (at != end) ${P}_STEP();
    sums[0] += (float)(both0 - low0); /* Their scales take the 256 out again. */
    sums[1] += (float)low0;
    sums[2] += (float)(both1 - low1);
    sums[3] += (float)low1;
}

/* `reals` holds a scale and a bias for each neuron. The weights go four neurons at a time. */
static inline void ${p}_dense(const uint32_t *w, const float *reals, const uint32_t *pairs, long count, float step,
    float *y, long outputs)
{
    for (; outputs > 0; outputs -= 4, w += 2 * count, reals += 8, y += 4) {
        float sums[4] = {-0.0f, -0.0f, -0.0f, -0.0f};
$sums
        y[0] = sums[0] * ${P}_READ(reals) * step + ${P}_READ(reals + 1);
        if (outputs > 1) y[1] = sums[1] * ${P}_READ(reals + 2) * step + ${P}_READ(reals + 3);
        if (outputs > 2) y[2] = sums[2] * ${P}_READ(reals + 4) * step + ${P}_READ(reals + 5);
        if (outputs > 3) y[3] = sums[3] * ${P}_READ(reals + 6) * step + ${P}_READ(reals + 7);
    }
}
