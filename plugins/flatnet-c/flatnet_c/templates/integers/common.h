/* Each array of integers has one exponent: it stands for its values times two to that power. The exponent follows the
 * largest value, so nothing saturates. Every value stays near or below 2 ** 30 in size. */
#include <stddef.h>
#if (-2 >> 1) != -1
#error "This header needs >> to keep the sign of a negative number."
#endif
#define ${P}_NOT_FINITE 0x10000000L /* The exponent of a row with NaN or an infinity. Any above half of it is too. */

#ifdef __AVR__
#define ${P}_READ16(address) ((int16_t)pgm_read_word(address))
#define ${P}_READ32(address) ((int32_t)pgm_read_dword(address))
#else
#define ${P}_READ16(address) (*(address))
#define ${P}_READ32(address) (*(address))
#endif

#if defined(__GNUC__) && defined(__thumb2__) && defined(__ARM_FEATURE_SIMD32) && !defined(__ARMEB__) \
    && !defined(${P}_PORTABLE)
#define ${P}_DSP 1
#define ${P}_WEIGHTS __attribute__((aligned(4)))
#else
#define ${P}_DSP 0
#define ${P}_WEIGHTS ${P}_FLASH
#endif

#if defined(__GNUC__) && __GNUC__ >= 8 && defined(__ARM_ARCH_6M__) && !defined(__ARMEB__) && !defined(${P}_PORTABLE)
#define ${P}_M0 1
/* Compilers run out of a Cortex-M0's registers in a layer's inner loop, so this is that loop by hand. For each listed
 * input x, it loads two weights in turn into h, and `each` adds their products to two sums. The sums stay in high
 * registers, and come out in the four variables, which it uses for its own ends until then. */
#define ${P}_M0_LOOP(each, a0, b0, a1, b1) \
    if (at != end) { \
        b1 = (int32_t)(uintptr_t)end; \
        __asm__(".syntax unified\n mov ip, %[t]\n movs %[h], #0\n" \
            "mov r8, %[h]\n mov r9, %[h]\n mov r10, %[h]\n mov lr, %[h]\n" \
            "1: ldmia %[at]!, {%[x]}\n uxth %[place], %[x]\n asrs %[x], %[x], #16\n" \
            "ldrsh %[h], [%[w], %[place]]\n" each("r8", "r9") \
            "adds %[place], #4\n ldrsh %[h], [%[w], %[place]]\n" each("r10", "lr") \
            "cmp %[at], ip\n bne 1b\n" \
            "mov %[x], r8\n mov %[place], r9\n mov %[h], r10\n mov %[t], lr" \
            : [x] "=&l"(a0), [place] "=&l"(b0), [h] "=&l"(a1), [t] "+l"(b1), [at] "+l"(at) \
            : [w] "l"(w) \
            : "r8", "r9", "r10", "lr", "ip", "cc", "memory"); \
    }
#define ${P}_WHOLE_WORD __attribute__((aligned(4)))
#else
#define ${P}_M0 0
#define ${P}_WHOLE_WORD
#endif

#ifdef __GNUC__ /* Compiled apart, a kernel has the registers to itself, and takes flash only once. */
#define ${P}_APART static __attribute__((noinline, unused))
#else
#define ${P}_APART static
#endif

/* An input, with the place of its weights in a row, in bytes. */
typedef struct ${P}_WHOLE_WORD { uint16_t place; int16_t value; } ${p}_input;

/* How a neuron's sum and its bias become its value. */
typedef struct {
    int sum_shift, bias_shift;
    int32_t cleared; /* -1 if negative values become zero, and otherwise 0. */
} ${p}_ending;

/* What a dense layer works from. */
typedef struct {
    ${p}_ending ending;
    int32_t largest;    /* The largest size among the values that were last computed. */
    size_t row;         /* The weights of one group of neurons take so many halves of a word. */
#if ${P}_DSP
    int16_t *end, inputs[$most_inputs];
#else
    ${p}_input *end, inputs[$most_inputs]; /* Only those that are not zero. */
#endif
} ${p}_work;

typedef union { float value; uint32_t bits; } ${p}_float;

static inline int ${p}_at_most(long shift, int most)
{
    return shift < most ? (int)shift : most;
}

/* The size of a negative number counts as one less, which is quicker. */
static inline int32_t ${p}_largest(const int32_t *x, size_t n)
{
    const int32_t *const end = x + n;
    int32_t largest = 0;
    do {
        const int32_t size = *x ^ (*x >> 31);
        if (size > largest) largest = size;
    } while (++x != end);
    return largest;
}

/* Give the largest of n floats 30 bits, and return the exponent. */
static inline long ${p}_from_floats(const float *x, size_t n, int32_t *y)
{
    const float *const end = x + n, *at = x;
    ${p}_float each;
    uint32_t largest = 30UL << 24; /* Without their signs, the bits of floats sort as their sizes do. */
    int top;
    do {
        each.value = *at;
        if (each.bits << 1 > largest) largest = each.bits << 1;
    } while (++at != end);
    top = (int)(largest >> 24);
    if (top == 255) {
        for (; n; --n) *y++ = 0;
        return ${P}_NOT_FINITE;
    }
#if defined(__ARM_FP) && ${P}_DSP /* An FPU gives the same numbers sooner. */
    each.bits = (uint32_t)(283 - top) << 23;
    do *y++ = (int32_t)(*x * each.value);
    while (++x != end);
#else
    do {
        int shift;
        int32_t size;
        each.value = *x;
        shift = top - (int)(uint8_t)(each.bits >> 23);
        size = shift < 30 ? (int32_t)((each.bits << 8 | 0x80000000UL) >> (shift + 2)) : 0;
        *y++ = each.bits >> 31 ? -size : size;
    } while (++x != end);
#endif
    return top - 156;
}

static inline void ${p}_to_floats(const int32_t *x, size_t n, long exponent, float *y)
{
    const int32_t *const end = x + n;
    do {
        ${p}_float each;
        long power;
        each.value = (float)*x;
        power = (uint8_t)(each.bits >> 23) + exponent;
        if (exponent > ${P}_NOT_FINITE / 2) each.bits = 0x7fc00000UL;
        else if (power <= 0 || !*x) each.bits = 0;
        else if (power >= 255) each.bits = (each.bits & 0x80000000UL) | 0x7f800000UL;
        else each.bits += (uint32_t)exponent << 23;
        *y++ = each.value;
    } while (++x != end);
}

/* Round a layer's n inputs to as many levels as its sums can take, and return the exponent of its outputs.
 * Its words start with those levels, the least shift of its sums, and the exponents of its weights and its biases. */
${P}_APART long ${p}_prepare(${p}_work *work, const int32_t *words, const int32_t *x, size_t n, long exponent)
{
    const int32_t *const end = x + n, levels = ${P}_READ32(words);
    const long of_biases = ${P}_READ32(words + 3);
    int32_t largest = work->largest, half;
    long of_outputs;
    int shift = 0;
    if (!largest && exponent <= ${P}_NOT_FINITE / 2) exponent = -1000; /* Zeros must not cost the biases their bits. */
#if ${P}_DSP
    if (largest > levels) largest >>= shift = __builtin_clz((unsigned)levels) - __builtin_clz((unsigned)largest);
#else
    for (; largest >> 3 >= levels; largest >>= 4) shift += 4;
#endif
    for (; largest >= levels; largest >>= 1) ++shift;
    half = (int32_t)1 << shift >> 1;
    exponent += shift + ${P}_READ32(words + 2);
    of_outputs = exponent + ${P}_READ32(words + 1);
    if (of_outputs < of_biases + 2) of_outputs = of_biases + 2;
    work->ending.sum_shift = ${p}_at_most(of_outputs - exponent, 63);
    work->ending.bias_shift = ${p}_at_most(of_outputs - of_biases, 31);
    work->row = (n + 3) / 4 * 8;
    work->largest = 0;
    {
#if ${P}_DSP
        int16_t *to = work->inputs;
        do *to++ = (int16_t)((*x + half) >> shift);
        while (++x != end);
        for (; n % 4; ++n) *to++ = 0;
#else
        ${p}_input *to = work->inputs;
        unsigned place = 0;
        do {
            const int16_t value = (int16_t)((*x + half) >> shift);
            if (value) {
                to->place = (uint16_t)place;
                to++->value = value;
            }
            place += place & 2 ? 6 : 2;
        } while (++x != end);
#endif
        work->end = to;
    }
    return of_outputs;
}

/* Add its bias to a neuron's scaled sum, store that, and return the largest size so far. */
${P}_INLINE int32_t ${p}_finish(const ${p}_ending *ending, int32_t sum, int32_t word, int32_t *y, int32_t largest)
{
    sum += word >> ending->bias_shift;
    *y = sum &= ~(ending->cleared & (sum >> 31));
    sum ^= sum >> 31;
    return sum > largest ? sum : largest;
}

#define ${P}_HALF(row, place) ${P}_READ16((const int16_t *)(const void *)((const char *)(row) + (place)))
