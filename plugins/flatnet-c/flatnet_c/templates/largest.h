static inline long ${p}_largest(const $T *scores, long count)
{
    long i, best = 0;
    for (i = 0; i < count; ++i) {
        if (isnan(scores[i])) return -1;
        if (scores[i] $beats scores[best]) best = i;
    }
    return best;
}
