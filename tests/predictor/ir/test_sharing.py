import gc
import weakref

import numpy as np

from predictor.ir.sharing import shared


def test_a_shared_result_goes_with_its_last_holder():
    array = np.ones(3)
    result = shared(np.negative, array)
    assert shared(np.negative, array) is result
    assert shared(np.negative, array.copy()) is not result
    watched = weakref.ref(array)
    del array, result
    gc.collect()
    assert watched() is None
