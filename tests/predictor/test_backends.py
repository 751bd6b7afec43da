"""What a Predictor promises on every back end."""

import gc
import multiprocessing
import pickle
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from interpreter.workspace import Workspace
from netdef.errors import InputError, NetbrewError
from predictor.predictor import Predictor
from predictor.runtime import library
from tests.support.nets import BACKENDS, OPTIMISED, assert_close, model_of, normal, op

every_backend = pytest.mark.parametrize("backend", BACKENDS)
optimised = pytest.mark.parametrize("backend", OPTIMISED)

X = normal(2, 3, 8, 8)


def small_model(channels=4):
    ops = [
        op("Conv", "x w b", "conv", kernel=3),
        op("AffineChannel", "conv s b", "scaled"),
        op("Relu", "scaled", "relu"),
        op("Conv", "relu w2", "conv2", kernel=1),
        op("AveragePool", "conv2", "y", global_pooling=1),
    ]
    weights = {"w": normal(channels, 3, 3, 3), "w2": normal(channels, channels, 1, 1)}
    return model_of(ops, weights | {"b": normal(channels), "s": normal(channels, seed=1)})


def in_workspace(model, names=("y",), **feeds):
    workspace = Workspace()
    workspace.run(model.init_net)
    workspace.update(feeds)
    workspace.run(model.predict_net)
    return [workspace[name] for name in names]


def uniform(*shape):
    return np.random.default_rng(shape).uniform(0.01, 1, shape).astype(np.float32)


@every_backend
@pytest.mark.parametrize(
    ("operator", "weights"),
    [
        (op("Add", "A B", "y"), {"A": uniform(1, 16, 9, 9), "B": uniform(1, 16, 9, 9) ** 2}),
        (op("Add", "A B", "y", broadcast=1), {"A": uniform(1, 16, 9, 9), "B": uniform(1)}),
        (
            op("NormalizePlanarYUV", "A mean std", "y"),
            {"A": uniform(1, 3, 96, 96), "mean": uniform(1, 3), "std": uniform(1, 3)[:, ::-1]},
        ),
    ],
    ids=["add", "add with broadcast", "normalize yuv"],
)
def test_an_input_that_the_init_net_fills_is_a_constant_until_it_is_fed(backend, operator, weights):
    model, fed = model_of([operator], weights, inputs=weights), 1 - weights["A"]
    predictor = Predictor(model, backend=backend)
    for feeds in {}, {"A": fed}, {}:
        [expected] = in_workspace(model, **feeds)
        np.testing.assert_allclose(predictor.run(list(feeds.values()))[0], expected, 1e-5, 1e-5)


@every_backend
@pytest.mark.parametrize("name", ["w", "b", "s"])
def test_a_folded_weight_can_be_fed_for_one_call(backend, name):
    model = small_model()
    predictor = Predictor(model, backend=backend)
    [weight] = predictor.run([X], [name])
    for feeds in {"x": X}, {"x": X, name: weight * 2}, {"x": X}:
        assert_close(predictor.run(feeds), in_workspace(model, **feeds))


@every_backend
def test_any_blob_is_returned_even_from_inside_a_fused_layer(backend):
    model, names = small_model(), ["relu", "conv", "w", "x", "y", "conv"]
    results = Predictor(model, backend=backend).run([X], names)
    assert_close(results, in_workspace(model, names, x=X))
    assert all(result.flags.c_contiguous and result.flags.owndata for result in results)


@every_backend
def test_results_belong_to_the_caller(backend):
    predictor = Predictor(small_model(), backend=backend)
    [first, weight] = predictor.run([X], ["y", "w"])
    kept = first.copy()
    weight[...] = 0
    predictor.run([X + 1], ["y", "w"])
    assert_close([first, *predictor.run([X])], [kept, kept])


@every_backend
def test_it_works_after_a_failure(backend):
    predictor = Predictor(small_model(), backend=backend)
    with pytest.raises(InputError, match="transpose"):
        predictor.run([X.transpose(0, 2, 3, 1)])
    assert_close(predictor.run([X]), in_workspace(small_model(), x=X))


@every_backend
def test_eight_threads_with_many_shapes(backend):
    model = small_model()
    xs = [normal(1, 3, 4 + i % 11, 5, seed=i) for i in range(64)]
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(Predictor(model, backend=backend, threads=2).run, xs))
    reference = Predictor(model, backend="reference")
    for x, result in zip(xs, results, strict=True):
        assert_close(result, reference.run([x]))


@every_backend
def test_it_pickles(backend):
    predictor = Predictor(small_model(), backend=backend, threads=2)
    expected = predictor.run([X])
    copy = pickle.loads(pickle.dumps(predictor))
    assert (copy.backend, copy.threads, copy.inputs) == (backend, 2, ["x"])
    assert_close(copy.run([X]), expected, tolerance=0)


@every_backend
@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="no fork")
@pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork")
def test_it_survives_fork(backend):
    predictor, x = Predictor(small_model(32), backend=backend, threads=2), normal(1, 3, 64, 64)
    expected, context = predictor.run([x]), multiprocessing.get_context("fork")
    queue = context.Queue()
    child = context.Process(target=lambda: queue.put(predictor.run([x])), daemon=True)
    child.start()
    assert_close(queue.get(timeout=60), expected)
    child.join()


@optimised
def test_new_sizes_take_no_new_weights(backend):
    predictor = Predictor(small_model(512), backend=backend, threads=1)
    weight_bytes, used = 512 * 512 * 4, []
    predictor.run([X])
    tracemalloc.start()
    try:
        for size in range(3, 27):
            predictor.run([normal(1, 3, 3, size)])
            used.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
    assert max(used) < weight_bytes


@every_backend
def test_a_dropped_predictor_frees_its_weights(backend):
    predictor = Predictor(small_model(), backend=backend)
    predictor.run([X])
    watched = weakref.ref(predictor._signature.weights["w"])
    del predictor
    gc.collect()
    assert watched() is None


@optimised
def test_a_chain_longer_than_the_recursion_limit(backend):
    link = [op("Add", "y one", "y"), op("Mul", "y one", "y"), op("Copy", "y", "y")]
    ops = [op("Relu", "x", "y"), *link * 600]
    predictor = Predictor(model_of(ops, {"one": np.ones(1, np.float32)}), backend=backend)
    assert predictor.run([[-1.0, 2.0]])[0].tolist() == [600, 602]


def test_without_the_library_auto_is_numpy_and_native_says_why(monkeypatch):
    monkeypatch.setattr(library, "missing", lambda: "no compiler was found")
    assert Predictor(small_model()).backend == "numpy"
    with pytest.raises(NetbrewError, match="not available: no compiler was found"):
        Predictor(small_model(), backend="native")


@pytest.mark.parametrize("option", [{"backend": "gpu"}, {"threads": 0}, {"threads": "two"}])
def test_bad_options_are_refused(option):
    with pytest.raises(InputError, match=f"{next(iter(option))} should be"):
        Predictor(small_model(), **option)
