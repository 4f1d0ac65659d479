#include <float.h>
#include <math.h>
#include <stdint.h>
$includes$checks
#define ${P}_INPUTS $inputs
#define ${P}_OUTPUTS $outputs
$names
$definitions

${linkage}void ${p}_$function(const $T *input, $T *output)
{
$body
}
$raw_forward
