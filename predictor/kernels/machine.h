/* Runs a plan: works out its sizes in registers, checks them, and calls its kernels.
 * predictor/plan/program.py writes the instructions, and reads the declarations here. */
#ifndef NB_MACHINE_H
#define NB_MACHINE_H

#include <string.h>

#include "kernels.h"

enum { NB_MAX_PARAMETER_BYTES = 1024 };

/* The type of a table index. An exported model makes it narrower if its tables are short. */
#ifndef NB_PLACE
#define NB_PLACE int32_t
#endif

/* `result`, `a` and `b` are registers, unless it says otherwise. */
enum {
    NB_DO_ADD, NB_DO_MULTIPLY, NB_DO_MIN, NB_DO_MAX,
    NB_DO_DIVIDE,  /* rounds down, and gives 0 for a divisor of 0 */
    NB_DO_SCALE,   /* a times the float whose bits are in b */
    NB_DO_LOAD,    /* the int64 that lies b bytes into the block a */
    NB_DO_GUARD,   /* stops unless a is 0 or more */
    NB_DO_MATCH,   /* stops unless a and b are equal */
    NB_DO_REQUIRE, /* refuses unless a is 0 or more */
    NB_DO_SKIP,    /* goes to the instruction `result`, unless a is above 0 */
    NB_DO_RESERVE, /* asks for block a to have b bytes; if `result`, keeping its contents */
    NB_DO_CALL,    /* runs the invocation a */
    NB_DO_HOST,    /* asks the host to run its step a */
    NB_DO_STOP
};

/* Why a run has returned. After the first three it can be resumed. */
enum {
    NB_PAUSED, NB_NEEDS_MEMORY, NB_NEEDS_HOST,
    NB_DONE, NB_OTHER_SIZES, NB_REFUSED, NB_NOT_FINITE
};

typedef struct {
    int32_t operation, result, a, b;
} nb_instruction;

/* A field of some parameters, by its offset in bytes, and the register that has its value. */
typedef struct {
    int32_t field, source;
} nb_patch;

/* A block, which is negative for an absent operand, and the register with the byte offset in it. */
typedef struct {
    NB_PLACE block, offset;
} nb_operand;

/* One kernel call. Its operands and its patches end where those of the next one start. */
typedef struct {
    uint8_t kernel;
    uint8_t failure; /* the status to return if the kernel fails */
    uint16_t bytes;  /* of its parameters */
    NB_PLACE parts, parameters, first_operand, first_patch;
} nb_invocation;

typedef struct {
    const nb_entry *variant;
    idx has_dot;
    const nb_instruction *instructions;
    const nb_invocation *invocations;
    const nb_operand *operands;
    const nb_patch *patches;
    const char *parameters;
    int64_t *registers;
    char **blocks;
    const idx *capacities; /* of the blocks */
    idx next;              /* the next instruction */
} nb_machine;

/* Runs all parts of a call. Returns whether the run should pause. */
typedef int nb_dispatch(void *context, idx invocation, nb_kernel *kernel, nb_call *call);

static inline int64_t nb_floor_divide(int64_t a, int64_t b) {
    if (b == 0 || b == -1) return b ? (int64_t)(0 - (uint64_t)a) : 0;
    return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

static inline int64_t nb_scale(int64_t a, int64_t bits) {
    float factor;
    memcpy(&factor, &(int32_t){(int32_t)bits}, sizeof factor);
    float product = (float)a * factor, most = (float)(INT64_MAX / 2);
    return (int64_t)(product > -most && product < most ? product : most);
}

/* Returns NB_DONE if the run can go straight on. */
static inline int nb_invoke(const nb_machine *m, idx number, nb_dispatch *dispatch, void *context) {
    const nb_invocation *i = &m->invocations[number];
    _Alignas(idx) char parameters[NB_MAX_PARAMETER_BYTES];
    volatile int failed = 0;
    nb_call call = {parameters, {NULL}, 0, (idx)m->registers[i->parts], &failed, (int)m->has_dot};
    if (call.parts <= 0) return NB_DONE;

    memcpy(parameters, m->parameters + i->parameters, i->bytes);
    for (const nb_patch *p = m->patches + i->first_patch; p < m->patches + i[1].first_patch; p++) {
        const idx size = (idx)m->registers[p->source];
        if (size != m->registers[p->source]) return NB_OTHER_SIZES;
        memcpy(parameters + p->field, &size, sizeof size);
    }
    const nb_operand *o = m->operands + i->first_operand;
    for (int k = 0; k < i[1].first_operand - i->first_operand; k++) /* an empty block may be NULL */
        if (o[k].block >= 0)
            call.operands[k] =
                (void *)((uintptr_t)m->blocks[o[k].block] + (uintptr_t)m->registers[o[k].offset]);
    int pauses = dispatch(context, number, m->variant[i->kernel].kernel, &call);
    return failed ? i->failure : pauses ? NB_PAUSED : NB_DONE;
}

/* Runs from the instruction `next` on. On return, the one that stopped it is just before `next`. */
static inline int nb_execute(nb_machine *m, nb_dispatch *dispatch, void *context) {
    for (int64_t *r = m->registers;;) {
        const nb_instruction i = m->instructions[m->next++];
        int status;
        switch (i.operation) {
        case NB_DO_ADD:
            if (__builtin_add_overflow(r[i.a], r[i.b], &r[i.result])) return NB_OTHER_SIZES;
            break;
        case NB_DO_MULTIPLY:
            if (__builtin_mul_overflow(r[i.a], r[i.b], &r[i.result])) return NB_OTHER_SIZES;
            break;
        case NB_DO_MIN: r[i.result] = r[i.a] < r[i.b] ? r[i.a] : r[i.b]; break;
        case NB_DO_MAX: r[i.result] = r[i.a] > r[i.b] ? r[i.a] : r[i.b]; break;
        case NB_DO_DIVIDE: r[i.result] = nb_floor_divide(r[i.a], r[i.b]); break;
        case NB_DO_SCALE: r[i.result] = nb_scale(r[i.a], r[i.b]); break;
        case NB_DO_LOAD: memcpy(&r[i.result], m->blocks[i.a] + r[i.b], sizeof *r); break;
        case NB_DO_GUARD:
            if (r[i.a] < 0) return NB_OTHER_SIZES;
            break;
        case NB_DO_MATCH:
            if (r[i.a] != r[i.b]) return NB_OTHER_SIZES;
            break;
        case NB_DO_REQUIRE:
            if (r[i.a] < 0) return NB_REFUSED;
            break;
        case NB_DO_SKIP:
            if (r[i.a] <= 0) m->next = i.result;
            break;
        case NB_DO_RESERVE:
            if (r[i.b] > m->capacities[i.a]) return NB_NEEDS_MEMORY;
            break;
        case NB_DO_CALL:
            if ((status = nb_invoke(m, i.a, dispatch, context)) != NB_DONE) return status;
            break;
        case NB_DO_HOST: return NB_NEEDS_HOST;
        default: return NB_DONE;
        }
    }
}

#endif
