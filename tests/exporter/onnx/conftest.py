from functools import partial

import pytest

from tests.support.onnx_models import saved


@pytest.fixture
def write(tmp_path):
    return partial(saved, tmp_path)
