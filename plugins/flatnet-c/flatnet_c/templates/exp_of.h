static inline $T ${p}_exp_of($T z)
{
    $T values[${P}_GROUP * ${P}_LANES]; /* Without optimisation, a compiler cannot see that only one is used. */
    values[0] = z;
    $exp(values, 1, values);
    return values[0];
}
