from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from interpreter.executor import Program
from netbrew import OperatorError, Predictor, Workspace
from netdef.proto import NetDef
from tests.support.nets import model_of, op

DESCEND = op("ScatterWeightedSum", "table one ids grad one", "table")
UPDATES = [
    DESCEND,
    op("ScatterAssign", "table ids grad", "table"),
    op("SparseAdagrad", "table state ids grad one", "table state"),
    op("SparseAdam", "table state more ids grad one count", "table state more"),
    op("SparseMomentumSGDUpdate", "grad state one table ids", "grad state table"),
    op("SparseNormalize", "table ids", "table", norm=0.5),
]


def blobs():
    tables = {name: np.ones((5, 2), "f") for name in ("table", "state", "more")}
    settings = {"one": np.float32([1]), "count": np.array([0])}
    return {**tables, **settings, "ids": np.array([1, 3]), "grad": np.full((2, 2), 2, "f")}


@pytest.fixture
def ws():
    ws = Workspace()
    ws.update(blobs())
    return ws


@pytest.mark.parametrize("update", UPDATES, ids=lambda update: update.type)
def test_a_table_is_copied_only_if_something_else_can_see_it(ws, update):
    for see in (lambda table: table), (lambda table: table[1:]):
        seen = see(ws["table"])
        before = seen.copy()
        ws.run(update)
        assert (seen == before).all() and (ws["table"][1] != 1).all()
    address = ws["table"].ctypes.data
    ws.run(update)
    assert ws["table"].ctypes.data == address


def test_other_blobs_and_a_predictors_weights_stay_as_they_were(ws):
    ws.run(NetDef(op=[op("Copy", "table", "copy"), DESCEND]))
    ws.run(op("ScatterAssign", "state ids grad", "other"))
    assert (ws["copy"] == 1).all() and (ws["state"] == 1).all()
    predictor = Predictor(model_of([DESCEND], blobs(), ["table"]), backend="reference")
    assert [predictor.run()[0].max() for _ in range(2)] == [3, 3]


def test_a_refused_update_changes_nothing(ws):
    with pytest.raises(OperatorError, match="slices should be"):
        ws.run(op("ScatterWeightedSum", "table one ids grad one one one", "table"))
    assert (ws["table"] == 1).all()


def test_no_threads_update_is_lost(ws):
    program = Program(NetDef(op=[DESCEND]))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: program.run(ws.environment), range(400)))
    assert ws["table"][1].tolist() == [801, 801]
