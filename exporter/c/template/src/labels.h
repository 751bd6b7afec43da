@if has_labels@
/* The names of the classes, end to end. */
static const char labels[] =
@labels@;

static const @label_start_type@ label_starts[] = {
@label_starts@
};

const char *model_label(int64_t number) {
    return number >= 0 && number < MODEL_LABEL_COUNT ? labels + label_starts[number] : NULL;
}
@end@
