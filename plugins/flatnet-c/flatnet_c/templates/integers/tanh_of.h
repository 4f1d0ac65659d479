/* The table has tanh in 65,536ths, at every 64th from 0 to 6. Straight lines join its values, and beyond it tanh is 1.
 * The size has the exponent -26, and the result -28. */
${P}_INLINE int32_t ${p}_tanh_of(uint32_t size)
{
    const uint16_t *const at = ${p}_tanh_table + ((uint16_t)(size >> 16) >> 4);
    const uint16_t below = (uint16_t)${P}_READ16(at), rise = (uint16_t)((uint16_t)${P}_READ16(at + 1) - below);
    if (size == ${P}_SIX) return (int32_t)1 << 28;
    return (int32_t)(((uint32_t)below << 12) + ((size & 0xfffffUL) * rise >> 8));
}
