/* Which variants this processor runs. */
#include "kernels.h"
#include "processor.h"

extern const nb_entry NB_PUBLIC(baseline)[];

#ifdef NB_X86_VARIANTS
extern const nb_entry NB_PUBLIC(avx2)[], NB_PUBLIC(avx512)[];
#endif

const nb_entry *NB_PUBLIC(variant)(int rank, const char **name) {
    int level = -rank;
#ifdef NB_X86_VARIANTS
    level += x86_level();
    if (level > 0) {
        *name = level == 2 ? "avx512" : "avx2";
        return level == 2 ? NB_PUBLIC(avx512) : NB_PUBLIC(avx2);
    }
#endif
    *name = "baseline";
    return level == 0 ? NB_PUBLIC(baseline) : NULL;
}
