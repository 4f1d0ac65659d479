static inline long ${p}_relu6(int32_t *x, size_t n, long exponent)
{
    const ${p}_fixing fixing = ${p}_fixing_of(exponent);
    for (; n; --n, ++x) *x = *x < 0 ? 0 : (int32_t)${p}_size_up_to_six(*x, fixing);
    return exponent > ${P}_NOT_FINITE / 2 ? exponent : -26;
}
