/* A fully connected layer as dot products. With few rows the time goes into reading the weights,
 * so packing them would gain nothing and double their memory. */
#include "vector.h"

enum { FC_ROWS = 3, FC_OUTPUTS = 8 };

INLINE void fc_step(vec sums[FC_ROWS][FC_OUTPUTS], const float *x, idx x_step,
                    const float *const *w, idx k, idx count, const int rows, const int outputs) {
    vec inputs[FC_ROWS];
    UNROLL for (int i = 0; i < rows; i++) inputs[i] = load_some(x + i * x_step + k, count);
    UNROLL for (int j = 0; j < outputs; j++) {
        vec weights = load_some(w[j] + k, count);
        UNROLL for (int i = 0; i < rows; i++) sums[i][j] = mul_add(inputs[i], weights, sums[i][j]);
    }
}

INLINE void fc_tile(const nb_call *call, idx matrix, idx row, idx output, const int rows,
                    const int outputs) {
    const nb_fc *f = call->numbers;
    float *y = (float *)call->operands[0] + matrix * f->y_matrix_step + row * f->y_step + output;
    const float *x = (const float *)call->operands[1] + matrix * f->x_matrix_step + row * f->x_step;
    const float *weights = call->operands[2], *bias = call->operands[3], *w[FC_OUTPUTS];
    vec sums[FC_ROWS][FC_OUTPUTS];
    UNROLL for (int j = 0; j < outputs; j++) {
        w[j] = weights + matrix * f->weight_matrix_step +
               min(output + j, f->outputs - 1) * f->weight_step;
        UNROLL for (int i = 0; i < rows; i++) sums[i][j] = splat(0);
    }

    idx k = 0;
    for (; k + LANES <= f->inputs; k += LANES) fc_step(sums, x, f->x_step, w, k, LANES, rows, outputs);
    if (k < f->inputs) fc_step(sums, x, f->x_step, w, k, f->inputs - k, rows, outputs);

    vec spilled[FC_ROWS][FC_OUTPUTS];
    UNROLL for (int i = 0; i < rows; i++) {
        UNROLL for (int j = 0; j < outputs; j++) spilled[i][j] = sums[i][j];
    }
    for (idx i = 0; i < rows; i++)
        for (idx j = 0; j < min(outputs, f->outputs - output); j++) {
            float sum = sum_lanes(spilled[i][j]) + (bias ? bias[output + j] : 0);
            y[i * f->y_step + j] = clamp(splat(sum), f->range)[0];
        }
}

/* Operands: y, x, weights [output][input], bias or NULL. */
KERNEL fc(const nb_call *call) {
    const nb_fc *f = call->numbers;
    idx across = ceil_div(f->outputs, FC_OUTPUTS);
    span blocks = share(call, f->matrices * across);
    for (idx block = blocks.begin; block < blocks.end; block++) {
        idx matrix = block / across, first = block % across * FC_OUTPUTS, row = 0;
        for (; row + FC_ROWS <= f->rows; row += FC_ROWS)
            for (idx output = first; output < min(first + FC_OUTPUTS, f->outputs); output += 4)
                fc_tile(call, matrix, row, output, FC_ROWS, 4);
        for (; row < f->rows; row++) fc_tile(call, matrix, row, first, 1, FC_OUTPUTS);
    }
}
