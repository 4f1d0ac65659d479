#define ${P}_PREDICTIONS $count

void ${p}_predict(const $T *input, long *prediction)
{
    $T scores[${P}_OUTPUTS];
    long i = 0;
    (void)i;
    ${p}_forward(input, scores);
$statements
}
