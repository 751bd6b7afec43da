/* The catalog's kernels, as the table that the including file names with VARIANT. */
#include "machine.h"

#define ENTRY(kernel, type) _Static_assert(sizeof(type) <= NB_MAX_PARAMETER_BYTES, #type);
#include "catalog.h"
#undef ENTRY

const nb_entry VARIANT[] = {
#define ENTRY(kernel, type) {#kernel, kernel##_kernel},
#include "catalog.h"
    {NULL, NULL},
};
