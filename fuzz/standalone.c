/* Any bytes as a weights file. They are refused and nothing is written, or the model then runs. */
#include <assert.h>

#include "model.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char packed[MODEL_PACKED_BYTES] = {0}, arena[MODEL_ARENA_BYTES];
    float x[MODEL_INPUT_0_SIZE] = {0}, y[MODEL_OUTPUT_0_SIZE];
    model_status init = model_init(packed, data, size, NULL);
    model_status run = model_run(packed, arena, (const void *[]){x}, (void *[]){y}, NULL);
    assert(*model_explain(init));
    assert(init == MODEL_OK ? size == MODEL_WEIGHTS_BYTES && run == MODEL_OK
                            : run == MODEL_NOT_INITIALISED);
    return 0;
}
