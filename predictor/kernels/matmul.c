/* Products of matrices that are not packed beforehand. */
#pragma once

#include "functions.h"
#include "gemm.h"
#include "stacks.h"

/* Each panel of b is packed, and then multiplied by all rows of a.
 * Operands: y, a, b, scratch of `depth` rows of a panel for each part. */
KERNEL(matmul) {
    const nb_matmul *m = call->parameters;
    float *panel = (float *)call->operands[3] + call->part * m->depth * NB_WIDEST_PANEL;
    const idx panels = ceil_div(m->columns, PANEL);
    span items = {0, matrices_in(m->stack) * panels}, rows = {0, m->rows};
    if (items.end >= 2 * call->parts) items = share(call, items.end);
    else rows = share(call, rows.end);

    product p = {.depth = m->depth, .runs = 1, .range = UNBOUNDED};
    strip s = {0};
    for (idx item = items.begin; item < items.end; item++) {
        idx number = item / panels, first = item % panels * PANEL,
            columns = min(PANEL, m->columns - first);
        float *y = (float *)call->operands[0] + matrix_at(&m->y, m->stack, number) + first;
        const float *a = (const float *)call->operands[1] + matrix_at(&m->a, m->stack, number);
        const float *b = (const float *)call->operands[2] + matrix_at(&m->b, m->stack, number);
        gather_panel(panel, b + first * m->b.column_step, m->b.column_step, m->b.row_step, columns,
                     m->depth, NULL);
        for (idx row = rows.begin; row < rows.end; row += s.count) {
            s.count = strip_height(rows.end - row);
            UNROLL for (int i = 0; i < ROWS; i++) {
                s.x[i] = a + (row + min(i, s.count - 1)) * m->a.row_step;
                s.y[i] = y + (row + min(i, s.count - 1)) * m->y.row_step;
            }
            multiply(&p, &s, panel, NULL, columns);
        }
    }
}

enum { DOT_ROWS = 3, DOT_COLUMNS = 8 };

INLINE void dot_step(vec sums[DOT_ROWS][DOT_COLUMNS], const float *x, idx x_step,
                     const float *const *w, idx k, idx count, const int rows, const int columns) {
    vec inputs[DOT_ROWS];
    UNROLL for (int i = 0; i < rows; i++) inputs[i] = load_some(x + i * x_step + k, count);
    UNROLL for (int j = 0; j < columns; j++) {
        vec weights = load_some(w[j] + k, count);
        UNROLL for (int i = 0; i < rows; i++) sums[i][j] = mul_add(inputs[i], weights, sums[i][j]);
    }
}

INLINE void dot_tile(const nb_call *call, float *y, const float *a, const float *b, idx row,
                     idx column, const int rows, const int columns) {
    const nb_matmul *m = call->parameters;
    const float *bias = call->operands[3], *scale = call->operands[6], *w[DOT_COLUMNS];
    const float *residual = m->residual_last ? NULL : call->operands[4];
    vec sums[DOT_ROWS][DOT_COLUMNS], spilled[DOT_ROWS][DOT_COLUMNS];
    UNROLL for (int j = 0; j < columns; j++) {
        w[j] = b + min(column + j, m->columns - 1) * m->b.column_step;
        UNROLL for (int i = 0; i < rows; i++) sums[i][j] = splat(0);
    }
    idx k = 0, step = m->a.row_step;
    for (; k + LANES <= m->depth; k += LANES)
        dot_step(sums, a + row * step, step, w, k, LANES, rows, columns);
    if (k < m->depth) dot_step(sums, a + row * step, step, w, k, m->depth - k, rows, columns);

    UNROLL for (int i = 0; i < rows; i++) {
        UNROLL for (int j = 0; j < columns; j++) spilled[i][j] = sums[i][j];
    }
    for (idx i = row; i < row + rows; i++)
        for (idx j = column; j < min(column + columns, m->columns); j++) {
            float sum = sum_lanes(spilled[i - row][j - column]) * (scale ? scale[j] : 1) +
                        (bias ? bias[j] : 0);
            if (residual) sum += residual[i * m->residual_step + j];
            y[i * m->y.row_step + j] = clamp(splat(sum), bounds_of(&m->activation))[0];
        }
}

/* For few rows, where the time goes into reading b, whose columns must be adjacent floats.
 * Operands: y, a, b, and for a dense layer bias, residual, slopes and scale, or NULL. */
KERNEL(dot_products) {
    const nb_matmul *m = call->parameters;
    const epilogue e = {&m->activation, call->operands[5],
                        m->residual_last ? call->operands[4] : NULL};
    const idx across = ceil_div(m->columns, DOT_COLUMNS);
    span mine = share(call, matrices_in(m->stack) * across);
    for (idx block = mine.begin, end; block < mine.end; block = end) {
        idx number = block / across;
        end = min(mine.end, (number + 1) * across);
        span columns = {block % across * DOT_COLUMNS,
                        min((end - number * across) * DOT_COLUMNS, m->columns)};
        float *y = (float *)call->operands[0] + matrix_at(&m->y, m->stack, number);
        const float *a = (const float *)call->operands[1] + matrix_at(&m->a, m->stack, number);
        const float *b = (const float *)call->operands[2] + matrix_at(&m->b, m->stack, number);
        for (idx first = columns.begin; first < columns.end; first += DOT_COLUMNS) {
            idx row = 0;
            for (; row + DOT_ROWS <= m->rows; row += DOT_ROWS)
                for (idx column = first; column < min(first + DOT_COLUMNS, m->columns); column += 4)
                    dot_tile(call, y, a, b, row, column, DOT_ROWS, 4);
            for (; row < m->rows; row++) dot_tile(call, y, a, b, row, first, 1, DOT_COLUMNS);
        }
        if (has_more(&e)) finish_rows(&e, y, m->y.row_step, 0, m->residual_step, m->rows, columns);
    }
}
