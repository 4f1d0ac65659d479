$labels

const char *${p}_label(long number)
{
    static const char *const labels[] = ${P}_LABELS;
    return number >= 0 && number < $count ? labels[number] : 0;
}
