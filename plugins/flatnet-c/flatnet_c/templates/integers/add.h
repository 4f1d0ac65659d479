/* The power of two that all of n values stay within. */
static inline long ${p}_top(const int32_t *x, size_t n, long exponent)
{
    int32_t largest;
    for (largest = ${p}_largest(x, n); largest; largest >>= 1) ++exponent;
    return exponent;
}

static inline int32_t ${p}_shifted(int32_t x, long left)
{
    return left > 0 ? (int32_t)((uint32_t)x << left) : x >> ${p}_at_most(-left, 31);
}

/* Add b to a, and return the exponent of the sums. */
${P}_APART long ${p}_add(int32_t *a, long of_a, const int32_t *b, long of_b, size_t n)
{
    const long top_a = ${p}_top(a, n, of_a), top_b = ${p}_top(b, n, of_b);
    const long exponent = (top_a > top_b ? top_a : top_b) - 29;
    for (; n; --n, ++a, ++b) *a = ${p}_shifted(*a, of_a - exponent) + ${p}_shifted(*b, of_b - exponent);
    return exponent;
}
