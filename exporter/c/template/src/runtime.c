/* Checks the weights, and runs the programs of plan.h. */
#include <math.h>
#include <string.h>

#define NB_PLACE @place_type@
#include "../model.h"
#include "kernels/machine.h"
#include "kernels/processor.h"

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

/* Where a program starts in each table. Pointers would need relocating when the app is loaded. */
typedef struct {
    int32_t instructions, invocations, registers, axes;
    int32_t register_count;
} program;

/* How a weights file starts. */
typedef struct {
    char magic[12];
    uint32_t version;
    uint64_t bytes, checksum;
    uint8_t identity[32];
} header;

#include "plan.h"

/* ---- Running programs ---- */

/* Each fills an array with the plan's kernels, compiled for one instruction set. */
void model_baseline(nb_entry *), model_avx2(nb_entry *), model_avx512(nb_entry *);

typedef struct {
    nb_entry kernels[KERNELS + 1];
    char *blocks[BLOCKS];
    nb_machine machine;
    const model_threads *threads;
    nb_kernel *kernel;
    const nb_call *call;
} job;

static void prepare(job *j, nb_processor processor) {
    const int level = processor.level;
#ifdef NB_X86_VARIANTS
    if (level == 2) model_avx512(j->kernels);
    if (level == 1) model_avx2(j->kernels);
#endif
    if (level == 0) model_baseline(j->kernels);
    j->machine = (nb_machine){.variant = j->kernels,
                              .has_dot = processor.dots >> level & 1,
                              .invocations = invocations,
                              .operands = operands,
                              .patches = patches,
                              .parameters = (const char *)&parameters,
                              .registers = (int64_t *)registers,
                              .blocks = j->blocks};
}

static void run_part(void *argument, int part) {
    const job *j = argument;
    nb_call call = *j->call;
    call.part = part;
    j->kernel(&call);
}

static int dispatch(void *context, idx invocation, nb_kernel *kernel, nb_call *call) {
    job *j = context;
    const int most = j->threads && j->threads->count > 1 ? j->threads->count : 1;
    if (call->parts > most) call->parts = most;
    j->kernel = kernel, j->call = call;
    if (call->parts > 1) j->threads->run(j->threads->context, run_part, j, (int)call->parts);
    else kernel(call);
    return (void)invocation, 0;
}

/* Loads a program. Its registers are kept at the start of the arena. */
static void start(job *j, const program *p) {
    nb_machine *m = &j->machine;
    m->registers = (int64_t *)(j->blocks[ARENA] - REGISTER_BYTES);
    memcpy(m->registers, registers + p->registers, p->register_count * sizeof *registers);
    m->instructions = instructions + p->instructions;
    m->invocations = invocations + p->invocations;
    m->next = 0;
}

static model_status execute(job *j) {
    const int outcome = nb_execute(&j->machine, dispatch, j);
    return outcome == NB_DONE ? MODEL_OK : outcome == NB_REFUSED ? MODEL_BAD_INPUT : MODEL_BAD_SIZE;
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

/* The file holds no offsets or sizes to trust: it is either the expected one, or refused. */
static model_status check_weights(const char *file, size_t bytes) {
    if (!file || bytes < sizeof expected || memcmp(file, expected.magic, sizeof expected.magic))
        return MODEL_NOT_WEIGHTS;
    if (memcmp(file, &expected, sizeof expected)) return MODEL_OTHER_WEIGHTS;
    if (bytes != expected.bytes ||
        checksum(file + sizeof expected, bytes - sizeof expected) != expected.checksum)
        return MODEL_DAMAGED_WEIGHTS;
#ifdef MODEL_WEIGHTS_IN_PLACE
    if ((uintptr_t)file % 8) return MODEL_MISALIGNED_WEIGHTS;
#endif
    return MODEL_OK;
}

/* ---- The interface ---- */

/* The header of packed memory, which records that it has been initialised. */
typedef struct {
    uint8_t identity[32];
    nb_processor processor;
    const void *weights;
} stamp;

static char *aligned(const void *memory) {
    return (char *)memory + (-(uintptr_t)memory & (ALIGNMENT - 1));
}

model_status model_init(void *packed, const void *weights, size_t weights_bytes,
                        const model_threads *threads) {
    model_status status = check_weights(weights, weights_bytes);
    if (status != MODEL_OK) return status;

    stamp done = {.processor = this_processor()};
#ifdef MODEL_WEIGHTS_IN_PLACE
    done.weights = weights;
#endif
    job j = {.blocks = {[WEIGHTS] = (char *)weights, [PACKED] = aligned(packed)}, .threads = threads};
    prepare(&j, done.processor);
    for (idx i = 0; i < programs[1].invocations; i++) nb_invoke(&j.machine, i, dispatch, &j);
    memcpy(done.identity, expected.identity, sizeof done.identity);
    memcpy(aligned(packed), &done, sizeof done);
    return MODEL_OK;
}

static int is_initialised(job *j, const void *packed, void *arena, const void *const inputs[],
                          void *const outputs[]) {
    stamp done;
    memcpy(&done, aligned(packed), sizeof done);
    if (memcmp(done.identity, expected.identity, sizeof done.identity)) return 0;

    j->blocks[WEIGHTS] = (char *)done.weights, j->blocks[PACKED] = aligned(packed);
    j->blocks[ARENA] = aligned(arena) + REGISTER_BYTES;
    for (int i = 0; i < MODEL_INPUT_COUNT; i++) j->blocks[INPUT + i] = (char *)inputs[i];
    for (int i = 0; i < MODEL_OUTPUT_COUNT; i++) j->blocks[OUTPUT + i] = outputs[i];
    prepare(j, done.processor);
    return 1;
}

@if fixed@
model_status model_run(const void *packed, void *arena, const void *const inputs[],
                       void *const outputs[], const model_threads *threads) {
    job j = {.threads = threads};
    if (!is_initialised(&j, packed, arena, inputs, outputs)) return MODEL_NOT_INITIALISED;

    model_status status = MODEL_BAD_SIZE;
    for (const program *p = programs + 1; p < programs + PROGRAMS && status == MODEL_BAD_SIZE; p++)
        start(&j, p), status = execute(&j);
    return status;
}
@if varies@
static int is_within(const model_shape *shape, const model_shape *least, const model_shape *most) {
    if (shape->rank != least->rank) return 0;
    for (int k = 0; k < shape->rank; k++)
        if (shape->sizes[k] < least->sizes[k] || shape->sizes[k] > most->sizes[k]) return 0;
    return 1;
}

model_status model_run_with_shapes(const void *packed, void *arena, const void *const inputs[],
                                   const model_shape input_shapes[], void *const outputs[],
                                   model_shape output_shapes[], const model_threads *threads) {
    job j = {.threads = threads};
    if (!is_initialised(&j, packed, arena, inputs, outputs)) return MODEL_NOT_INITIALISED;
    for (int i = 0; i < MODEL_INPUT_COUNT; i++)
        if (!is_within(input_shapes + i, least_shapes + i, most_shapes + i)) return MODEL_BAD_SIZE;

    model_status status = MODEL_BAD_SIZE;
    for (const program *p = programs + 1; p < programs + PROGRAMS && status == MODEL_BAD_SIZE; p++) {
        const int32_t *axis = axes + p->axes;
        start(&j, p);
        for (int i = 0; i < MODEL_INPUT_COUNT; i++)
            for (int k = 0; k < least_shapes[i].rank; k++, axis++)
                if (*axis >= 0) j.machine.registers[*axis] = input_shapes[i].sizes[k];
        status = execute(&j);
        for (int i = 0; status == MODEL_OK && i < MODEL_OUTPUT_COUNT; i++) {
            output_shapes[i] = (model_shape){.rank = output_ranks[i]};
            for (int k = 0; k < output_ranks[i]; k++)
                output_shapes[i].sizes[k] = j.machine.registers[*axis++];
        }
    }
    return status;
}
@end@

const char *model_explain(model_status status) {
    static const char sentences[][64] = {
        [MODEL_OK] = "all is well",
        [MODEL_NOT_WEIGHTS] = "this is not a file of weights",
        [MODEL_OTHER_WEIGHTS] = "these weights belong to another model",
        [MODEL_DAMAGED_WEIGHTS] = "the weights are cut short or damaged",
        [MODEL_NOT_INITIALISED] = "the packed memory has not been initialised",
        [MODEL_BAD_INPUT] = "an index is out of range, or an integer is divided by zero",
        [MODEL_BAD_SIZE] = "a size is out of range, or does not fit the others",
        [MODEL_MISALIGNED_WEIGHTS] = "the weights do not lie at a multiple of 8 bytes",
        [MODEL_BAD_PHOTO] = "the photo has no pixels, too short a stride or no known format",
    };
    return (size_t)status < sizeof sentences / sizeof *sentences ? sentences[status] : "unknown";
}
@if has_labels@

#include "labels.h"
@if photos@

#include "photo/prepare.h"
@end@
