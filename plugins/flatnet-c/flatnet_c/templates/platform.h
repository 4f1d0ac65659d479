/* An AVR copies constants into its RAM, unless they are marked and read like this. */
#ifdef __AVR__
#include <avr/pgmspace.h>
#define ${P}_FLASH PROGMEM
#if $size == 4
#define ${P}_READ(address) pgm_read_float(address)
#else
static inline $T ${p}_read(const $T *address)
{
    $T value;
    memcpy_P(&value, address, sizeof value);
    return value;
}
#define ${P}_READ(address) ${p}_read(address)
#endif
#elif defined(__GNUC__) && (defined(__SSE2__) || defined(__aarch64__))
#define ${P}_FLASH __attribute__((aligned(64)))
#else
#define ${P}_FLASH
#endif
#ifndef __AVR__
#define ${P}_READ(address) (*(address))
#endif

#ifdef __GNUC__
#define ${P}_INLINE static inline __attribute__((always_inline))
#else
#define ${P}_INLINE static inline
#endif

/* A ${p}_vector holds ${P}_LANES values, which is one on a microcontroller. */
#if (defined(__SSE2__) || defined(__aarch64__)) && (__GNUC__ >= 8 || defined(__clang__)) && !defined(${P}_PORTABLE)
#if defined(__AVX512F__)
#define ${P}_LANES (64 / $size)
#elif defined(__AVX2__)
#define ${P}_LANES (32 / $size)
#else
#define ${P}_LANES (16 / $size)
#endif
/* A long formula goes faster if each of its steps is done for a group of vectors before the next. */
#define ${P}_GROUP 4
#define ${P}_EACH _Pragma("GCC unroll 4") for (k = 0; k < ${P}_GROUP; ++k) if (k * ${P}_LANES < n)
#define ${P}_INLINE_IF_VECTORS ${P}_INLINE
typedef $T ${p}_vector __attribute__((vector_size(${P}_LANES * $size)));
typedef $U ${p}_bits __attribute__((vector_size(${P}_LANES * $size)));
#define ${P}_ALL(value) ((value) - ${p}_zeros())
#define ${P}_CHOOSE(test, a, b) \
    (${p}_vector)(((${p}_bits)(test) & (${p}_bits)(a)) | (~(${p}_bits)(test) & (${p}_bits)(b)))
#define ${P}_ABS(z) (${p}_vector)((${p}_bits)(z) << 1 >> 1)

${P}_INLINE ${p}_vector ${p}_zeros(void)
{
    const ${p}_vector zeros = {0};
    return zeros;
}

/* These move the first `count` lanes, or all of them if there are more. */
${P}_INLINE ${p}_vector ${p}_load(const $T *from, long count)
{
    ${p}_vector z = {0};
    __builtin_memcpy(&z, from, (unsigned long)(count < ${P}_LANES ? count : ${P}_LANES) * $size);
    return z;
}

${P}_INLINE void ${p}_store($T *to, ${p}_vector z, long count)
{
    __builtin_memcpy(to, &z, (unsigned long)(count < ${P}_LANES ? count : ${P}_LANES) * $size);
}
#else
#define ${P}_LANES 1
#define ${P}_GROUP 1
#define ${P}_EACH for (k = 0; k < n; ++k)
#define ${P}_INLINE_IF_VECTORS static inline
typedef $T ${p}_vector;
typedef $U ${p}_bits;
#define ${P}_ALL(value) (value)
#define ${P}_CHOOSE(test, a, b) ((test) ? (a) : (b))
#define ${P}_ABS(z) fabs$f(z)
#define ${p}_load(from, count) (*(from))
#define ${p}_store(to, z, count) (*(to) = (z))
#endif
#define ${P}_WHOLE(n) (((n) + ${P}_LANES - 1) / ${P}_LANES * ${P}_LANES)

/* Both let a NaN in z through. */
#if ${P}_LANES * $size == 16 && defined(__SSE2__)
#define ${P}_AT_MOST(z, bound) __builtin_ia32_minp$letter(bound, z)
#define ${P}_AT_LEAST(z, bound) __builtin_ia32_maxp$letter(bound, z)
#else
#define ${P}_AT_MOST(z, bound) ${P}_CHOOSE((z) > (bound), bound, z)
#define ${P}_AT_LEAST(z, bound) ${P}_CHOOSE((z) < (bound), bound, z)
#endif
