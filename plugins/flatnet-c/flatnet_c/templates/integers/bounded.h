#define ${P}_SIX ((uint32_t)6 << 26)

/* How to bring sizes to the exponent -26. Those above `most` would pass 6. */
typedef struct { int left, right; uint32_t most; } ${p}_fixing;

static inline ${p}_fixing ${p}_fixing_of(long exponent)
{
    ${p}_fixing fixing;
    fixing.left = exponent > -26 ? ${p}_at_most(exponent + 26, 30) : 0;
    fixing.right = exponent < -26 ? ${p}_at_most(-26 - exponent, 31) : 0;
    fixing.most = ${P}_SIX >> fixing.left;
    return fixing;
}

${P}_INLINE uint32_t ${p}_size_up_to_six(int32_t x, ${p}_fixing fixing)
{
    const uint32_t size = (uint32_t)(x < 0 ? -x : x) >> fixing.right;
    return size > fixing.most ? ${P}_SIX : size << fixing.left;
}
