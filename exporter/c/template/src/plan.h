/* The model: the header of its weights file, and its programs for kernels/machine.h. */

enum { ALIGNMENT = @alignment@, REGISTER_BYTES = @register_bytes@ };
enum { @kernels@KERNELS };

static const header expected = {
    @header@};

/* The first packs the weights. A run uses the first of the others whose guards it passes. */
static const program programs[] = {
@programs@
};
enum { PROGRAMS = sizeof programs / sizeof *programs };

static const struct parameters {
    idx none;
@fields@
} parameters = {
    .none = 0,
@parameters@
};

#define AT(field) offsetof(struct parameters, field)

static const nb_invocation invocations[] = {
@invocations@
};

static const nb_instruction instructions[] = {
@instructions@
};

/* A table in C cannot be empty, so each of these ends with an entry that nothing reads. */
static const nb_operand operands[] = {
@operands@
    {0, 0}};

static const nb_patch patches[] = {
@patches@
    {0, 0}};

static const int64_t registers[] = {
@registers@
    0};
@if varies@

static const model_shape least_shapes[] = {@least_shapes@};
static const model_shape most_shapes[] = {@most_shapes@};
static const int output_ranks[] = {@output_ranks@};

/* The register of each axis of each input and output, or -1 for one that has a single size. */
static const int32_t axes[] = {
@axes@
    0};
@end@
