#if defined(__FAST_MATH__) || (defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__)
#error "This model takes NaN for a missing value, so it cannot be compiled with -ffast-math."
#endif

/* A column's cases are its categories, then an unknown one, then a missing value. */
static inline long ${p}_case_of_index($T x, long count)
{
    if (isnan(x)) return count + 1;
    return x >= 0 && x < ($T)count && x == ($T)(long)x ? (long)x : count;
}

/* A fraction also matches as a float, since it may have been one in training. */
static inline int ${p}_matches($T x, $T known)
{
    return x == known || (sizeof x > sizeof(float) && (float)x == (float)known && floor$f(known) != known);
}

static inline long ${p}_case_of_number($T x, const $T *categories, long count)
{
    long i;
    if (isnan(x)) return count + 1;
    for (i = 0; i < count && ${P}_READ(categories + i) != x; ++i) {}
    if (i == count) for (i = 0; i < count && !${p}_matches(x, ${P}_READ(categories + i)); ++i) {}
    return i;
}

/* Not every C library has log1p. The quotient makes up for the rounding of the sum. */
static inline $T ${p}_log1p($T x)
{
    const $T sum = 1 + x;
    return sum == 1 ? x : log$f(sum) * (x / (sum - 1));
}
