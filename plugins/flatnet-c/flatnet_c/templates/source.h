/* A multilayer perceptron, written by flatnet: $description.
 * Compile this file as C99 or C++, and link it. It uses no heap and no mutable globals.
 *
 * A row has $inputs values, and gives $outputs scores. Rows lie one after another, and the arrays must not overlap.
 * NaN in gives NaN out, unless compiled with -ffast-math.$usage
 *
 * Where there is a C compiler, `flatnet convert` keeps this file only if it agrees with flatnet's reference.
 * To check it again: flatnet verify MODEL THIS_FILE
 */
#ifdef __cplusplus
extern "C" {
#endif
void ${p}_forward(const $T *input, $T *output);
void ${p}_forward_batch(const $T *inputs, $T *outputs, long rows);
$prototypes#ifdef __cplusplus
}
#endif

#ifdef __GNUC__
#pragma GCC diagnostic ignored "-Wunused-function"
#endif
$network
void ${p}_forward_batch(const $T *inputs, $T *outputs, long rows)
{
    for (; rows > 0; --rows, inputs += ${P}_INPUTS, outputs += ${P}_OUTPUTS) ${p}_forward(inputs, outputs);
}
$decision
