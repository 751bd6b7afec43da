/* Runs the model on a photo or on files of raw tensors, or checks it on the samples that came with it. */
#define _DEFAULT_SOURCE
#define _CRT_SECURE_NO_WARNINGS
#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#ifdef __linux__
#include <sys/mman.h>
#elif defined(_WIN32)
#define WIN32_LEAN_AND_MEAN
#include <windows.h>
#endif

#include "model.h"

static const char USAGE[] =
    "usage: demo [OPTION]...                     check the samples, and time the model\n"
    "       demo [OPTION]... INPUT OUTPUT        each file has its tensors end to end\n"
    "       demo [OPTION]... INPUT... OUTPUT...  one file for each tensor\n"
@if photos@
    "       demo [OPTION]... PHOTO.ppm           print the best classes\n"
    "       demo [OPTION]... PHOTO.ppm OUTPUT    a photo may stand for the first input\n"
@end@
    "options: --weights FILE                     if they are not beside this program\n"
    "         --shape NAME=1,37                  an input's sizes, if they are not its largest\n"
    "         --threads N                        if it was built with POOL=1";

@if fixed@
typedef struct {
    int rank;
    int64_t sizes[@rank@];
} model_shape;

@end@
typedef struct {
    const char *name, *type, *sizes;
    size_t element; /* bytes */
    model_shape least, most, shape;
    char *data;
} tensor;

typedef struct {
    tensor inputs[MODEL_INPUT_COUNT], outputs[MODEL_OUTPUT_COUNT];
    char *packed, *arena, *unused;
    model_threads threads;
} session;

enum { SAMPLES = @samples@, TAKES_PHOTOS = @photos@ };
enum { MOST_TIMINGS = 1001, MOST_PIXELS = 1 << 26, BEST = 5 };
static const double TOLERANCE = @tolerance@; /* relative to the largest value in a tensor */

static _Noreturn void fail(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fputs("demo: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    exit(1);
}

/* ---- Shapes ---- */

static size_t bytes_of(const tensor *t) {
    size_t bytes = t->element;
    for (int k = 0; k < t->shape.rank; k++) bytes *= (size_t)t->shape.sizes[k];
    return bytes;
}

static void print_tensor(FILE *file, const tensor *t) {
    fprintf(file, "'%s' as %s[", t->name, t->type);
    for (int k = 0; k < t->shape.rank; k++)
        fprintf(file, "%s%.0f", k ? ", " : "", (double)t->shape.sizes[k]);
    fputs("]\n", file);
}

static int is_in_range(const tensor *t) {
    for (int k = 0; k < t->most.rank; k++)
        if (t->shape.sizes[k] < t->least.sizes[k] || t->shape.sizes[k] > t->most.sizes[k]) return 0;
    return 1;
}

/* Sets an input's shape from an option like NAME=1,37. */
static void set_shape(session *s, const char *option) {
    const char *sizes = strrchr(option, '=');
    const size_t length = sizes ? (size_t)(sizes - option) : 0;
    for (tensor *t = s->inputs; sizes && t < s->inputs + MODEL_INPUT_COUNT; t++) {
        if (strlen(t->name) != length || memcmp(t->name, option, length)) continue;
        char *end = (char *)sizes + !t->most.rank;
        int rank = 0;
        while (rank < t->most.rank && *end == (rank ? ',' : '='))
            t->shape.sizes[rank++] = strtoll(end + 1, &end, 10);
        if (*end || rank < t->most.rank || !is_in_range(t))
            fail("--shape %s: the sizes are out of range; '%s' takes %s", option, t->name, t->sizes);
        return;
    }
    fail("--shape %s names no input; the first is '%s'", option, s->inputs->name);
}

/* ---- Memory ---- */

#define LINES(bytes) (((size_t)(bytes) / 64 + 1) * 64)
#define MEMORY_BYTES                                                                         \
    (LINES(MODEL_PACKED_BYTES) + LINES(MODEL_ARENA_BYTES) + LINES(MODEL_WEIGHTS_BYTES + 1) + \
     2 * (LINES(@tensor_bytes@u) + 64 * (MODEL_INPUT_COUNT + MODEL_OUTPUT_COUNT)))

static char *new_memory(void) {
#ifdef __wasm__ /* Node's WASI may crash after memory has grown. */
    static _Alignas(64) char memory[MEMORY_BYTES];
#else
    const size_t huge_page = 2 << 20;
    static char *volatile block; /* kept until the program ends */
    if (!(block = malloc(MEMORY_BYTES + huge_page))) fail("cannot allocate %zu bytes", MEMORY_BYTES);
    char *memory = block + (-(uintptr_t)block & (huge_page - 1));
#endif
#ifdef MADV_HUGEPAGE /* A large model runs faster on huge pages, so an app should ask too. */
    madvise(memory, MEMORY_BYTES, MADV_HUGEPAGE);
#endif
    return memory;
}

static char *take(session *s, size_t bytes) {
    s->unused += LINES(bytes);
    return s->unused - LINES(bytes);
}

static void make_room(session *s, tensor *tensors, int count) {
    for (tensor *t = tensors; t < tensors + count; t++)
        t->shape = t->most, t->data = take(s, bytes_of(t));
}

/* ---- Files ---- */

static FILE *open_file(const char *path, const char *mode) {
    FILE *file = fopen(path, mode);
    if (!file) fail("%s: %s", path, strerror(errno));
    return file;
}

static void close_file(FILE *file, const char *path) {
    if (ferror(file) || fclose(file)) fail("%s: %s", path, strerror(errno));
}

/* The path of a file in the same folder as this program. */
static const char *beside(char path[FILENAME_MAX], const char *program, const char *name) {
#ifdef _WIN32
    const char *separators = "/\\:";
#else
    const char *separators = "/";
#endif
    int folder = (int)strlen(program);
    while (folder && !strchr(separators, program[folder - 1])) folder--;
    snprintf(path, FILENAME_MAX, "%.*s%s", folder, program, name);
    return path;
}

static void read_tensors(const char *path, const tensor *tensors, int count) {
    FILE *file = open_file(path, "rb");
    size_t found = 0, wanted = 0;
    for (int i = 0; i < count; i++) {
        found += fread(tensors[i].data, 1, bytes_of(tensors + i), file);
        wanted += bytes_of(tensors + i);
    }
    int more = fgetc(file) != EOF;
    long size = more && !fseek(file, 0, SEEK_END) ? ftell(file) : 0;
    close_file(file, path);
    if (found == wanted && !more) return;

    if (size > 0) found = (size_t)size;
    fprintf(stderr, "demo: %s has %s%zu bytes, but should have %zu, with no header:\n", path,
            more && found == wanted ? "over " : "", found, wanted);
    for (int i = 0; i < count; i++) fputs("  ", stderr), print_tensor(stderr, tensors + i);
    exit(1);
}

static void write_tensors(const char *path, const tensor *tensors, int count) {
    FILE *file = open_file(path, "wb");
    for (int i = 0; i < count; i++) fwrite(tensors[i].data, 1, bytes_of(tensors + i), file);
@if varies@
    for (int i = 0; i < count; i++) fprintf(stderr, "%s has ", path), print_tensor(stderr, tensors + i);
@end@
    close_file(file, path);
}

/* ---- Photos ---- */

static int is_ppm(const char *path) {
    const char *dot = strrchr(path, '.');
    return dot && (!strcmp(dot, ".ppm") || !strcmp(dot, ".PPM"));
}

@if no_photos@
static void read_image(session *s, const char *path, int alone) {
    (void)s, (void)alone;
    fail("%s: this export cannot prepare a photo; export it with its preprocessing", path);
}

@if photos@
/* The next number of a PPM's header, and the space after it. 0 if there is none. */
static int read_number(FILE *file) {
    int c, number = 0;
    while ((c = fgetc(file)) == '#' || isspace(c))
        if (c == '#')
            while ((c = fgetc(file)) != '\n' && c != '\r' && c != EOF) {}
    for (; isdigit(c) && number < 100000000; c = fgetc(file)) number = 10 * number + c - '0';
    return isspace(c) ? number : 0;
}

static model_photo read_ppm(const char *path) {
    FILE *file = open_file(path, "rb");
    const int is_binary = fgetc(file) == 'P' && fgetc(file) == '6';
    const int width = read_number(file), height = read_number(file);
    if (!is_binary || !width || !height || read_number(file) != 255)
        fail("%s should be a PPM with a byte for each colour (P6), as Pillow saves a .ppm", path);
    if (height > MOST_PIXELS / width) fail("%s has more than %d pixels", path, MOST_PIXELS);

    const size_t count = (size_t)width * (size_t)height;
#ifdef __wasm__ /* as in new_memory */
    static uint8_t pixels[3 * MOST_PIXELS];
#else
    static uint8_t *volatile pixels;
    if (!(pixels = malloc(3 * count))) fail("cannot allocate %zu bytes", 3 * count);
#endif
    if (fread(pixels, 3, count, file) != count) fail("%s is cut short", path);
    close_file(file, path);
    return (model_photo){pixels, width, height, 3 * width, MODEL_RGB};
}

/* Fills a detector's im_info with the prepared size and a scale of 1. */
static void fill_other_inputs(session *s, const char *path) {
    static const int is_image_info[] = @is_image_info@;
    const int64_t *sides = s->inputs->shape.sizes + 1 + @channels_first@;
    for (tensor *t = s->inputs + 1; t < s->inputs + MODEL_INPUT_COUNT; t++) {
        if (!is_image_info[t - s->inputs])
            fail("%s is not enough: give a file for each tensor, '%s' too", path, t->name);
        const float info[] = {(float)sides[0], (float)sides[1], 1};
        t->shape = t->least;
        for (size_t at = 0; at < bytes_of(t); at += sizeof info) memcpy(t->data + at, info, sizeof info);
    }
}

/* Prepares a photo as the first input, repeated to fill the batch. */
static void read_image(session *s, const char *path, int alone) {
    const model_photo photo = read_ppm(path);
    tensor *t = s->inputs;
@if photos_fixed@
    model_status status = model_prepare((void *)t->data, &photo);
@if photos_vary@
    model_status status = model_prepare_with_shape((void *)t->data, &t->shape, &photo);
@if photos@
    if (status != MODEL_OK)
        fail("%s is %d x %d pixels, which the model's steps cannot make into %s", path, photo.width,
             photo.height, t->sizes);
    const size_t each = bytes_of(t) / (size_t)t->shape.sizes[0];
    for (size_t at = each; at < bytes_of(t); at += each) memcpy(t->data + at, t->data, each);
    if (alone) fill_other_inputs(s, path);
}

@end@
static void print_class(size_t number, double score) {
    printf("%5zu  %-11.6g", number, score);
#ifdef MODEL_LABEL_COUNT /* Control characters are escaped, since the terminal would obey them. */
    fputs("  ", stdout);
    for (const uint8_t *c = (const uint8_t *)model_label((int64_t)number); *c; c++) {
        if (c[0] == 0xc2 && c[1] < 0xa0) printf("\\x%02x", *++c); /* U+0080 to U+009F */
        else printf(iscntrl(*c) ? "\\x%02x" : "%c", *c);
    }
#endif
    putchar('\n');
}

/* How many scores the first output has for each image, or 0 if it is not a classifier's. */
static size_t count_classes(const tensor *t) {
    size_t classes = 1;
    for (int k = 1; k < t->shape.rank; k++) {
        if (classes > 1 && t->shape.sizes[k] > 1) return 0;
        classes *= (size_t)t->shape.sizes[k];
    }
#ifdef MODEL_LABEL_COUNT
    if (classes != MODEL_LABEL_COUNT) return 0;
#endif
    return classes > 1 && bytes_of(t) && strcmp(t->type, "float16") ? classes : 0;
}

static void print_answer(const session *s) {
    const model_output_0_type *scores = (const void *)s->outputs->data;
    const size_t classes = count_classes(s->outputs);
    size_t best[BEST + 1], found = 0;
    for (size_t number = 0; number < classes; number++, found += found < BEST) {
        size_t place = found;
        for (; place && scores[number] > scores[best[place - 1]]; place--) best[place] = best[place - 1];
        best[place] = number;
    }
    for (size_t i = 0; i < found; i++) print_class(best[i], (double)scores[best[i]]);
    if (classes) return;
    puts("These are not a classifier's scores. Name a file after the photo, and it will have:");
    for (int i = 0; i < MODEL_OUTPUT_COUNT; i++) fputs("  ", stdout), print_tensor(stdout, s->outputs + i);
}

/* ---- The model ---- */

static void start_pool(session *s, const char *option) {
    char *end;
    const long count = strtol(option, &end, 10);
    if (*end || count < 1 || count > MODEL_MAX_THREADS)
        fail("--threads %s: this export takes from 1 to %d", option, MODEL_MAX_THREADS);
#ifdef MODEL_HAS_POOL
    s->threads = model_pool_start((int)count);
#endif
    if (s->threads.count != count) fail("--threads %s needs a pool: make POOL=1", option);
}

static void init(session *s, const char *source, const void *weights, size_t bytes) {
    model_status status = model_init(s->packed, weights, bytes, &s->threads);
    if (status != MODEL_OK) fail("%s: %s", source, model_explain(status));
}

static void init_from_file(session *s, const char *path) {
    size_t room = MODEL_WEIGHTS_BYTES + 1; /* to notice a longer file */
    char *weights = take(s, room);
    FILE *file = open_file(path, "rb");
    size_t bytes = fread(weights, 1, room, file);
    close_file(file, path);
    init(s, path, weights, bytes);
}

static void init_by_default(session *s, const char *program) {
#ifdef MODEL_EMBEDDED
    init(s, program, model_weights, MODEL_WEIGHTS_BYTES);
#else
    char path[FILENAME_MAX];
    init_from_file(s, beside(path, program, "model.weights"));
#endif
}

static void run(session *s) {
    const void *inputs[MODEL_INPUT_COUNT];
    void *outputs[MODEL_OUTPUT_COUNT];
    for (int i = 0; i < MODEL_INPUT_COUNT; i++) inputs[i] = s->inputs[i].data;
    for (int i = 0; i < MODEL_OUTPUT_COUNT; i++) outputs[i] = s->outputs[i].data;
@if fixed@
    model_status status = model_run(s->packed, s->arena, inputs, outputs, &s->threads);
    if (status != MODEL_OK) fail("%s", model_explain(status));
@if varies@
    model_shape given[MODEL_INPUT_COUNT], found[MODEL_OUTPUT_COUNT];
    for (int i = 0; i < MODEL_INPUT_COUNT; i++) given[i] = s->inputs[i].shape;
    model_status status =
        model_run_with_shapes(s->packed, s->arena, inputs, given, outputs, found, &s->threads);
    if (status != MODEL_OK) fail("%s", model_explain(status));
    for (int i = 0; i < MODEL_OUTPUT_COUNT; i++) s->outputs[i].shape = found[i];
@end@
}

/* ---- Checking and timing ---- */

static double real_at(const tensor *t, size_t i) {
    if (t->element == 8) return ((const double *)t->data)[i];
    if (t->element == 4) return ((const float *)t->data)[i];
    const int half = ((const uint16_t *)t->data)[i], power = half >> 10 & 31, rest = half & 1023;
    if (power == 31 && rest) return NAN;
    const double size = power == 31 ? INFINITY : ldexp(power ? 1024 + rest : 2 * rest, power - 25);
    return half >> 15 ? -size : size;
}

/* The largest difference, relative to the largest expected value. */
static double distance(const tensor *got, const tensor *expected) {
    double worst = 0, largest = 0;
    for (size_t i = 0, count = bytes_of(got) / got->element; i < count; i++) {
        const double a = real_at(got, i), b = real_at(expected, i);
        if (isfinite(b)) largest = fmax(largest, fabs(b));
        if (a == b || (isnan(a) && isnan(b))) continue;
        if (isnan(a) || isnan(b)) return INFINITY;
        worst = fmax(worst, fabs(a - b));
    }
    return worst / (largest > 0 ? largest : 1);
}

static int agrees(const tensor *got, const tensor *expected) {
    const size_t bytes = bytes_of(got);
    if (memcmp(got->shape.sizes, expected->shape.sizes, got->most.rank * sizeof(int64_t))) return 0;
    if (!strncmp(got->type, "float", 5)) /* a float16 has only three digits */
        return distance(got, expected) <= fmax(TOLERANCE, got->element == 2 ? 0.01 : 0);
    /* A uint8 may be off by one, since the float behind it may round either way. */
    const int slack = strcmp(got->type, "uint8") ? 0 : 1 + (int)(255 * TOLERANCE);
    for (size_t i = 0; i < bytes; i++)
        if (abs((uint8_t)got->data[i] - (uint8_t)expected->data[i]) > slack) return 0;
    return 1;
}

static void read_sample(FILE *file, const char *path, tensor *t) {
@if varies@
    const size_t rank = (size_t)t->most.rank;
    if (fread(t->shape.sizes, sizeof(int64_t), rank, file) != rank || !is_in_range(t))
        fail("%s is cut short, or is another model's", path);
@end@
    if (fread(t->data, 1, bytes_of(t), file) != bytes_of(t)) fail("%s is cut short", path);
}

/* A sample is its inputs and then its outputs. */
static void check_samples(session *s, const char *path) {
    FILE *file = open_file(path, "rb");
    if (!SAMPLES) fail("there is no sample to check: export the model with --bundle");
    for (int sample = 0; sample < SAMPLES; sample++) {
        for (int i = 0; i < MODEL_INPUT_COUNT; i++) read_sample(file, path, s->inputs + i);
        run(s);
        for (const tensor *y = s->outputs; y < s->outputs + MODEL_OUTPUT_COUNT; y++) {
            tensor expected = *y;
            expected.data = s->unused;
            read_sample(file, path, &expected);
            if (!agrees(y, &expected))
                fail("@sample_kind@ input %d: '%s' differs from its answer", sample, y->name);
        }
        printf("@sample_kind@ input %d: ok\n", sample);
    }
    close_file(file, path);
}

static double milliseconds(void) {
#ifdef _WIN32
    LARGE_INTEGER ticks, rate;
    QueryPerformanceCounter(&ticks);
    QueryPerformanceFrequency(&rate);
    return 1e3 * (double)ticks.QuadPart / (double)rate.QuadPart;
#else
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return 1e3 * (double)now.tv_sec + 1e-6 * (double)now.tv_nsec;
#endif
}

static int ascending(const void *a, const void *b) {
    double first = *(const double *)a, second = *(const double *)b;
    return (first > second) - (first < second);
}

static void print_latency(session *s) {
    double times[MOST_TIMINGS], start = milliseconds(), last = start;
    int runs = 0;
    while (runs < MOST_TIMINGS && last - start < 500) {
        run(s);
        double now = milliseconds();
        times[runs++] = now - last;
        last = now;
    }
    qsort(times, runs, sizeof *times, ascending);
    printf("latency: %.3f ms (the median of %d runs on %d thread%s; the fastest took %.3f ms)\n",
           times[runs / 2], runs, s->threads.count, s->threads.count > 1 ? "s" : "", times[0]);
}

int main(int argc, char **argv) {
    session s = {
        .inputs = {
@inputs@
        },
        .outputs = {
@outputs@
        },
        .threads = {.count = 1},
    };
    s.unused = new_memory();
    s.packed = take(&s, MODEL_PACKED_BYTES);
    s.arena = take(&s, MODEL_ARENA_BYTES);
    make_room(&s, s.inputs, MODEL_INPUT_COUNT);
    make_room(&s, s.outputs, MODEL_OUTPUT_COUNT);

    const char *weights = NULL, *threads = "1";
    char **paths = argv + 1;
    int count = 0;
    for (char **word = argv + 1; word < argv + argc; word++) {
        if (word[1] && !strcmp(*word, "--weights")) weights = *++word;
        else if (word[1] && !strcmp(*word, "--threads")) threads = *++word;
        else if (word[1] && !strcmp(*word, "--shape")) set_shape(&s, *++word);
        else paths[count++] = *word;
    }
    const int separate = count == MODEL_INPUT_COUNT + MODEL_OUTPUT_COUNT;
    if (count == 1 && (!strcmp(*paths, "--help") || !strcmp(*paths, "-h"))) return puts(USAGE) < 0;
    const int has_image = count && (is_ppm(*paths) || (count == 1 && TAKES_PHOTOS));
    if (count != 0 && count != 2 && !separate && !(count == 1 && has_image))
        fail("the model has %d input(s) and %d output(s)\n%s", MODEL_INPUT_COUNT, MODEL_OUTPUT_COUNT,
             USAGE);

    start_pool(&s, threads);
    if (weights) init_from_file(&s, weights);
    else init_by_default(&s, argv[0]);

    if (count == 0) {
        char path[FILENAME_MAX];
        check_samples(&s, beside(path, argv[0], "samples.bin"));
        print_latency(&s);
    } else if (count == 1) {
        read_image(&s, *paths, 1);
        run(&s);
        print_answer(&s);
    } else if (separate) {
        if (has_image) read_image(&s, *paths++, 0);
        for (int i = has_image; i < MODEL_INPUT_COUNT; i++) read_tensors(*paths++, s.inputs + i, 1);
        run(&s);
        for (int i = 0; i < MODEL_OUTPUT_COUNT; i++) write_tensors(*paths++, s.outputs + i, 1);
    } else {
        if (has_image) read_image(&s, paths[0], 1);
        else read_tensors(paths[0], s.inputs, MODEL_INPUT_COUNT);
        run(&s);
        write_tensors(paths[1], s.outputs, MODEL_OUTPUT_COUNT);
    }
#ifdef MODEL_HAS_POOL
    model_pool_stop(&s.threads);
#endif
    return 0;
}
