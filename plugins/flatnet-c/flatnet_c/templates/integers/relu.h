static inline long ${p}_relu(int32_t *x, size_t n, long exponent)
{
    for (; n; --n, ++x) if (*x < 0) *x = 0;
    return exponent;
}
