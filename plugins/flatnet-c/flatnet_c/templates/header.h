/* A multilayer perceptron, written by flatnet: $description.
 *$lossy
 * Flash: $flash bytes of constants, plus the code.
 * Stack: $stack bytes of buffers, plus up to $frames for calls, optimised for a microcontroller.
 * No heap, and no mutable globals.
 *
 * ${p}_forward(input, output) reads ${P}_INPUTS values and writes ${P}_OUTPUTS.
 * The two arrays must not overlap. NaN in gives NaN out, unless compiled with -ffast-math.$usage
 *
 * Define ${P}_SELF_TEST to get ${p}_self_test(), which returns 0 if this device gives the right outputs.
 * Define ${P}_PORTABLE to use no vector or DSP instructions.
 */
#ifndef FLATNET_${p}_H
#define FLATNET_${p}_H

#ifdef ${P}_INLINE_IF_VECTORS
#error "Another header has the macros ${P}_*, as its name differs only in letter case. Convert one to another name."
#endif

$network
$self_test
#endif
