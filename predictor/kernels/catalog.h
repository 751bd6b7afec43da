/* Every kernel, under its file and beside the type of its parameters.
 * variant.h includes this twice: for the code, and for the table. Python reads it too. */
#include "attention.c"
ENTRY(attention, nb_attention)

#include "bottleneck.c"
ENTRY(bottleneck_3_1, nb_bottleneck)
ENTRY(bottleneck_3_2, nb_bottleneck)
ENTRY(bottleneck_5_1, nb_bottleneck)
ENTRY(bottleneck_5_2, nb_bottleneck)

#include "box_transform.c"
ENTRY(box_transform, nb_box_transform)

#include "box_with_nms_limit.c"
ENTRY(box_with_nms_limit, nb_box_with_nms_limit)

#include "conv.c"
ENTRY(pack_conv, nb_filter)
ENTRY(conv, nb_conv)

#include "copy.c"
ENTRY(copy, nb_map)
ENTRY(select, nb_map)

#include "cum_sum.c"
ENTRY(cum_sum, nb_cum_sum)

#include "depthwise.c"
ENTRY(pack_depthwise, nb_filter)
ENTRY(depthwise, nb_conv)
ENTRY(depthwise_3_1, nb_conv)
ENTRY(depthwise_3_2, nb_conv)
ENTRY(depthwise_5_1, nb_conv)
ENTRY(depthwise_5_2, nb_conv)
ENTRY(depthwise_7_1, nb_conv)
ENTRY(depthwise_7_2, nb_conv)

#include "detection_output.c"
ENTRY(detection_output, nb_detection_output)

#include "elementwise.c"
ENTRY(unary, nb_map)
ENTRY(arithmetic, nb_map)
ENTRY(compare, nb_map)

#include "gather.c"
ENTRY(gather, nb_gather)
ENTRY(bags, nb_bags)

#include "gradients.c"
ENTRY(filter_gradient, nb_conv)
ENTRY(depthwise_filter_gradient, nb_conv)
ENTRY(pool_gradient, nb_pool)
ENTRY(channel_sums, nb_rows)

#include "int8_conv.c"
ENTRY(pack_int8_conv, nb_filter)
ENTRY(int8_conv, nb_int8_conv)

#include "int8_depthwise.c"
ENTRY(int8_depthwise_3_1, nb_int8_conv)
ENTRY(int8_depthwise_3_2, nb_int8_conv)
ENTRY(int8_depthwise_5_1, nb_int8_conv)
ENTRY(int8_depthwise_5_2, nb_int8_conv)
ENTRY(int8_depthwise_7_1, nb_int8_conv)
ENTRY(int8_depthwise_7_2, nb_int8_conv)

#include "int8_elementwise.c"
ENTRY(quantize, nb_int8_map)
ENTRY(dequantize, nb_int8_map)
ENTRY(look_up, nb_int8_map)
ENTRY(int8_add, nb_int8_map)
ENTRY(int8_mul, nb_int8_map)

#include "int8_pool.c"
ENTRY(int8_max_pool, nb_int8_pool)
ENTRY(int8_mean_pool, nb_int8_pool)

#include "int8_softmax.c"
ENTRY(int8_softmax, nb_rows)

#include "integers.c"
ENTRY(convert, nb_map)
ENTRY(integer_arithmetic, nb_map)
ENTRY(reduce_integers, nb_lines)
ENTRY(range, nb_range)

#include "keypoints.c"
ENTRY(keypoints, nb_keypoints)

#include "matmul.c"
ENTRY(matmul, nb_matmul)
ENTRY(dot_products, nb_matmul)

#include "non_max_suppression.c"
ENTRY(non_max_suppression, nb_non_max_suppression)

#include "normalization.c"
ENTRY(layer_norm, nb_layer_norm)
ENTRY(group_norm, nb_group_norm)
ENTRY(lrn, nb_lrn)

#include "panels.c"
ENTRY(unpack_panels, nb_panels)

#include "pool.c"
ENTRY(max_pool, nb_pool)
ENTRY(mean_pool, nb_pool)

#include "proposals.c"
ENTRY(proposals, nb_proposals)

#include "ranking.c"
ENTRY(arg_reduce, nb_lines)
ENTRY(top_k, nb_lines)

#include "reduce.c"
ENTRY(reduce, nb_lines)
ENTRY(softmax, nb_lines)

#include "resize.c"
ENTRY(resize, nb_resize)

#include "roi_pool.c"
ENTRY(roi_align, nb_roi_pool)
ENTRY(roi_align_max, nb_roi_pool)
ENTRY(int8_roi_align, nb_roi_pool)
ENTRY(roi_pool, nb_roi_pool)

#include "scatter.c"
ENTRY(non_zero, nb_lines)
ENTRY(scatter, nb_scatter)

#include "unpack.c"
ENTRY(unpack_bytes, nb_unpack)
ENTRY(unpack_halves, nb_unpack)
ENTRY(unpack_codes, nb_unpack)

#include "winograd.c"
ENTRY(pack_winograd, nb_filter)
ENTRY(winograd_4_3, nb_winograd)
ENTRY(winograd_2_5, nb_winograd)
ENTRY(winograd_2_3, nb_winograd)
