/* The model: the header of its weights file, and its calls of kernels. */

enum { ALIGNMENT = @alignment@ };
enum { PACKING_OPERANDS = @packing_operands@ };
enum { @kernels@KERNELS };

static const header expected = {
    @header@};

static const struct parameters {
@fields@
} parameters = {
@parameters@
};

#define AT(field) offsetof(struct parameters, field)

static const planned_call packing[] = {
@packing@
    {.parts = 0},
};

static const planned_call running[] = {
@running@
    {.parts = 0},
};

/* A line for each of those calls. */
static const operand operands[] = {
@operands@
};
