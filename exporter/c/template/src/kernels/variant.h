/* The kernels that this model uses, in the order in which plan.h numbers them. */
#define NB_FUNCTIONS (@functions@)
#define NB_OPERATIONS (@operations@)
@includes@

#undef NB_PUBLIC
#define NB_PUBLIC(name) model_##name

/* A function, since a table of pointers would have to be written when the program is loaded. */
void VARIANT(nb_entry *kernels);
void VARIANT(nb_entry *kernels) {
@entries@
}
