/* The kernels for whatever the compiler targets: SSE2, NEON, WebAssembly SIMD, or no vectors. */
#define VARIANT NB_PUBLIC(baseline)
#include "variant.h"
