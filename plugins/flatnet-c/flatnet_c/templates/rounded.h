/* Round here. With -ffast-math, a compiler would otherwise simplify (z + c) - c to z. */
${P}_INLINE ${p}_vector ${p}_rounded(${p}_vector z)
{
#if ${P}_LANES > 1 && defined(__SSE2__)
    __asm__("" : "+x"(z)); /* This takes no instruction, but hides z from the compiler. */
    return z;
#elif ${P}_LANES == 1 && defined(__GNUC__) && defined(__arm__) && defined(__ARM_FP) && $size == 4
    __asm__("" : "+t"(z));
    return z;
#else
    volatile ${p}_vector kept = z;
    return kept;
#endif
}
