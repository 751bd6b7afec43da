/* Checks the weights, and runs the calls that plan.h lists. */
#include <math.h>
#include <string.h>

#include "../model.h"
#include "kernels/processor.h"
#include "kernels/unpack.h"

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "the weights are little-endian"
#endif
_Static_assert(MODEL_WEIGHTS_BYTES <= PTRDIFF_MAX && MODEL_PACKED_BYTES <= PTRDIFF_MAX &&
                   MODEL_ARENA_BYTES <= PTRDIFF_MAX,
               "the model is too large for this target");

/* The blocks of memory that operands lie in. */
enum {
    WEIGHTS,
    PACKED,
    ARENA,
    INPUT,
    OUTPUT = INPUT + MODEL_INPUT_COUNT,
    BLOCKS = OUTPUT + MODEL_OUTPUT_COUNT
};

/* It has no pointer in it, which would have to be written when the program is loaded. */
typedef struct {
    uint8_t kernel;
    unsigned refuses : 1;  /* whether the run stops if the kernel fails */
    unsigned operands : 7; /* how many it takes from their list */
    uint16_t parts;        /* a list ends with no parts */
    uint32_t parameters;   /* bytes from the start of `parameters` */
} planned_call;

typedef struct {
    uint16_t position, block;
    uint32_t offset;
} operand;

/* How a weights file starts. */
typedef struct {
    char magic[12];
    uint32_t version;
    uint64_t bytes, checksum;
    uint8_t identity[32];
} header;

#include "plan.h"

/* ---- Running calls ---- */

/* Each writes its form of the plan's kernels into an array. */
void model_baseline(nb_kernel **), model_avx2(nb_kernel **), model_avx512(nb_kernel **);

typedef struct {
    nb_kernel *kernels[KERNELS + 1], *kernel;
    char *blocks[BLOCKS];
    nb_call call;
    int has_dot;
} job;

static void choose_kernels(job *j, nb_processor processor) {
    const int level = processor.level;
    j->has_dot = processor.dots >> level & 1;
#ifdef NB_X86_VARIANTS
    if (level == 2) model_avx512(j->kernels);
    if (level == 1) model_avx2(j->kernels);
#endif
    if (level == 0) model_baseline(j->kernels);
}

static void run_part(void *argument, int part) {
    const job *j = argument;
    nb_call call = j->call;
    call.part = part;
    j->kernel(&call);
}

static model_status run_calls(job *j, const planned_call *call, const operand *next,
                              const model_threads *threads) {
    int most = threads && threads->count > 1 ? threads->count : 1;
    for (; call->parts; call++) {
        volatile int failed = 0;
        int parts = call->parts < most ? call->parts : most;
        j->kernel = j->kernels[call->kernel];
        const char *own = (const char *)&parameters + call->parameters;
        j->call = (nb_call){own, {NULL}, 0, parts, &failed, j->has_dot};
        for (int i = 0; i < call->operands; i++, next++)
            j->call.operands[next->position] = j->blocks[next->block] + next->offset;
        if (parts > 1) threads->run(threads->context, run_part, j, parts);
        else run_part(j, 0);
        if (failed && call->refuses) return MODEL_BAD_INPUT;
    }
    return MODEL_OK;
}

/* ---- The weights file ---- */

/* The sum of the running sums of 32-bit words: a change to any one of them changes it. */
static uint64_t checksum(const char *bytes, size_t count) {
    uint64_t sum = 0, total = 0;
    for (size_t i = 0; i < count; i += 4) {
        uint32_t word;
        memcpy(&word, bytes + i, 4);
        total += sum += word;
    }
    return total;
}

/* Nothing in the file says where to read or write: it is either the one expected, or refused. */
static model_status check_weights(const char *file, size_t bytes) {
    if (!file || bytes < sizeof expected || memcmp(file, expected.magic, sizeof expected.magic))
        return MODEL_NOT_WEIGHTS;
    if (memcmp(file, &expected, sizeof expected)) return MODEL_OTHER_WEIGHTS;
    if (bytes != expected.bytes ||
        checksum(file + sizeof expected, bytes - sizeof expected) != expected.checksum)
        return MODEL_DAMAGED_WEIGHTS;
    return MODEL_OK;
}

/* ---- The interface ---- */

/* The start of packed memory. */
typedef struct {
    uint8_t identity[32];
    nb_processor processor;
} stamp;

static char *aligned(const void *memory) {
    return (char *)memory + (-(uintptr_t)memory & (ALIGNMENT - 1));
}

model_status model_init(void *packed, const void *weights, size_t weights_bytes,
                        const model_threads *threads) {
    model_status status = check_weights(weights, weights_bytes);
    if (status != MODEL_OK) return status;

    stamp done = {.processor = this_processor()};
    job j = {.blocks = {[WEIGHTS] = (char *)weights, [PACKED] = aligned(packed)}};
    choose_kernels(&j, done.processor);
    run_calls(&j, packing, operands, threads);
    memcpy(done.identity, expected.identity, sizeof done.identity);
    memcpy(aligned(packed), &done, sizeof done);
    return MODEL_OK;
}

model_status model_run(const void *packed, void *arena, const void *const inputs[],
                       void *const outputs[], const model_threads *threads) {
    stamp done;
    memcpy(&done, aligned(packed), sizeof done);
    if (memcmp(done.identity, expected.identity, sizeof done.identity))
        return MODEL_NOT_INITIALISED;

    job j = {.blocks = {[PACKED] = aligned(packed), [ARENA] = aligned(arena)}};
    for (int i = 0; i < MODEL_INPUT_COUNT; i++) j.blocks[INPUT + i] = (char *)inputs[i];
    for (int i = 0; i < MODEL_OUTPUT_COUNT; i++) j.blocks[OUTPUT + i] = outputs[i];
    choose_kernels(&j, done.processor);
    return run_calls(&j, running, operands + PACKING_OPERANDS, threads);
}

const char *model_explain(model_status status) {
    static const char sentences[][64] = {
        [MODEL_OK] = "all is well",
        [MODEL_NOT_WEIGHTS] = "this is not a file of weights",
        [MODEL_OTHER_WEIGHTS] = "these weights belong to another model",
        [MODEL_DAMAGED_WEIGHTS] = "the weights are cut short or damaged",
        [MODEL_NOT_INITIALISED] = "the packed memory has not been initialised",
        [MODEL_BAD_INPUT] = "an index is out of range, or an integer is divided by zero",
    };
    return (size_t)status < sizeof sentences / sizeof *sentences ? sentences[status] : "unknown";
}
