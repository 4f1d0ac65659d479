#ifdef ${P}_SELF_TEST
$tables

/* Run $rows rows, and return how many outputs are further from flatnet's own than rounding explains. */
static inline long ${p}_self_test(void)
{
    $T input[${P}_INPUTS], output[${P}_OUTPUTS];
    long row, i, wrong = 0;
    for (row = 0; row < $rows; ++row) {
        for (i = 0; i < ${P}_INPUTS; ++i) input[i] = ${P}_READ(${p}_test_inputs + row * ${P}_INPUTS + i);
        ${p}_forward(input, output);
        for (i = 0; i < ${P}_OUTPUTS; ++i) {
            const $T error = output[i] - ${P}_READ(${p}_test_outputs + row * ${P}_OUTPUTS + i);
            wrong += !(fabs$f(error) <= ${P}_READ(${p}_test_tolerances + row * ${P}_OUTPUTS + i));
        }
    }
    return wrong;
}
#endif
