/* $activation, of as many values as fit in one group of vectors. */
${P}_INLINE void ${name}_group(const $T *x, long n, $T *y)
{
    ${p}_vector $variables;
    long k;
    ${P}_EACH z[k] = ${p}_load(x + k * ${P}_LANES, n - k * ${P}_LANES);
$lines
    ${P}_EACH ${p}_store(y + k * ${P}_LANES, $result, n - k * ${P}_LANES);
}

${P}_INLINE_IF_VECTORS void $name(const $T *x, long n, $T *y)
{
    const long most = ${P}_GROUP * ${P}_LANES;
    long i;
    for (i = 0; i < n - n % most; i += most) ${name}_group(x + i, most, y + i);
    if (n % most) ${name}_group(x + i, n % most, y + i);
}
