/* Which variants this processor runs. */
#include "kernels.h"
#include "processor.h"

extern const nb_entry NB_PUBLIC(baseline)[];

#ifdef NB_X86_VARIANTS
extern const nb_entry NB_PUBLIC(avx2)[], NB_PUBLIC(avx512)[];
#endif

static const nb_entry *table_of(int level) {
#ifdef NB_X86_VARIANTS
    if (level > 0) return level == 2 ? NB_PUBLIC(avx512) : NB_PUBLIC(avx2);
#endif
    return (void)level, NB_PUBLIC(baseline);
}

const nb_entry *NB_PUBLIC(variant)(int rank, const char **name, int *has_dot) {
    static const char names[][2][12] = {
        {"baseline", "sdot"}, {"avx2", "avx_vnni"}, {"avx512", "avx512_vnni"}};
    const nb_processor processor = this_processor();
    for (int level = processor.level; level >= 0; level--)
        for (*has_dot = processor.dots >> level & 1; *has_dot >= 0; --*has_dot)
            if (rank-- == 0) return *name = names[level][*has_dot], table_of(level);
    return NULL;
}
