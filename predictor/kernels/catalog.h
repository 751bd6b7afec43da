/* Every kernel, as the table that the including file names with VARIANT. */
#include "conv.c"
#include "copy.c"
#include "depthwise.c"
#include "elementwise.c"
#include "fc.c"
#include "int8.c"
#include "normalize.c"
#include "pool.c"
#include "winograd.c"

#define ENTRY(kernel) {#kernel, kernel}

const nb_entry VARIANT[] = {
    ENTRY(pack_conv), ENTRY(conv),
    ENTRY(copy_1), ENTRY(copy_4), ENTRY(byte_to_float), ENTRY(int_to_float), ENTRY(float_to_byte),
    ENTRY(pack_depthwise), ENTRY(depthwise),
    ENTRY(depthwise_3_1), ENTRY(depthwise_3_2), ENTRY(depthwise_5_1), ENTRY(depthwise_5_2),
    ENTRY(map_clamp), ENTRY(map_abs), ENTRY(map_sqrt), ENTRY(map_exp), ENTRY(map_sigmoid),
    ENTRY(map_tanh), ENTRY(map_add), ENTRY(map_sub), ENTRY(map_mul), ENTRY(map_div),
    ENTRY(map_max), ENTRY(map_min), ENTRY(map_prelu), ENTRY(map_elu),
    ENTRY(map_erf), ENTRY(map_gelu), ENTRY(map_select), ENTRY(map_affine),
    ENTRY(fc),
    ENTRY(pack_int8_conv), ENTRY(int8_conv), ENTRY(pack_int8_depthwise), ENTRY(int8_depthwise),
    ENTRY(int8_sum),
    ENTRY(softmax), ENTRY(standardise), ENTRY(lrn), ENTRY(instance_norm),
    ENTRY(max_pool), ENTRY(average_pool),
    ENTRY(pack_winograd), ENTRY(winograd_4_3), ENTRY(winograd_2_5), ENTRY(winograd_2_3),
    {NULL, NULL},
};
