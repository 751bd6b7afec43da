import pytest

from netbrew import data


@pytest.fixture(autouse=True)
def seeded():
    data.set_seed(0)
    yield
    data.set_seed(None)
    data.set_num_parallel_workers(1)
