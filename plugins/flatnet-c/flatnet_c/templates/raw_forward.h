$categories
/* Return what to give ${p}_forward for a cell of text. `column` counts from 0, and NULL or "" is a missing value. */
${linkage}$T ${p}_category(long column, const char *text)
{
    const char *const *names = 0;
    long i, count = 0;
    switch (column) {
$cases
    default: break;
    }
    if (!text || !*text) return NAN;
    if (!names) { /* The column has numbers. No model takes an infinite one for a number or a category. */
        char *end;
        const double number = strtod(text, &end);
        return *end ? ($T)INFINITY : ($T)number;
    }
    for (i = 0; i < count; ++i) if (!strcmp(names[i], text)) return ($T)i;
    return -1;
}

/* Return 0 if a column has a category or a gap that the model does not take. */
static inline int ${p}_encode(const $T *columns, $T *inputs)
{
    $T x;
    long i;
    for (i = 0; i < $width; ++i) inputs[i] = 0;
$statements
    return 1;
}

${linkage}void ${p}_forward(const $T *input, $T *output)
{
    $T inputs[$width];
    long i;
    if (${p}_encode(input, inputs)) ${p}_layers(inputs, output);
    else for (i = 0; i < ${P}_OUTPUTS; ++i) output[i] = NAN;
}
