/* Shift the last bits of z into the exponent. */
${P}_INLINE ${p}_vector ${p}_power_of_two(${p}_vector z)
{
    union { ${p}_vector value; ${p}_bits bits; } both;
    both.value = z;
    both.bits <<= $mantissa;
    return both.value;
}
