${P}_APART long ${p}_tanh(int32_t *x, size_t n, long exponent, int32_t *largest)
{
    const ${p}_fixing fixing = ${p}_fixing_of(exponent);
    const int32_t *const end = x + n;
    int32_t most = 0;
    for (; x != end; ++x) {
        int32_t y = ${p}_tanh_of(${p}_size_up_to_six(*x, fixing));
        if (*x < 0) *x = -y--;
        else *x = y;
        if (y > most) most = y;
    }
    *largest = most;
    return exponent > ${P}_NOT_FINITE / 2 ? exponent : -28;
}
