import itertools
import threading

import numpy as np
import pytest

from netbrew import data
from netdef.errors import FormatError, InputError
from tests.support.photos import encoded, photo, write_folder


def numbers(count, **options):
    return data.NumpySlicesDataset(np.arange(count), "n", **{"shuffle": False, **options})


def column(rows):
    return [row[0].tolist() for row in rows]


def first_row(dataset):
    return [(name, value.tolist()) for name, value in next(dataset.create_dict_iterator()).items()]


def test_columns_come_from_tuples_and_dictionaries():
    assert first_row(data.NumpySlicesDataset(([1], [2]))) == [("column_0", 1), ("column_1", 2)]
    assert first_row(data.NumpySlicesDataset({"b": [[1]], "a": ["x"]})) == [("b", [1]), ("a", "x")]
    with pytest.raises(ValueError, match="differ in length"):
        data.NumpySlicesDataset(([1], [2, 3]))


def test_where_map_and_project_put_columns():
    source = data.NumpySlicesDataset(([1], [2], [3]), ["a", "b", "c"])
    assert first_row(source.map(np.negative)) == [("a", -1), ("b", 2), ("c", 3)]
    assert first_row(source.map(np.negative, "b", "z")) == [("a", 1), ("z", -2), ("c", 3)]
    assert first_row(source.map(np.subtract, ["c", "b"], "z")) == [("z", 1), ("a", 1)]
    assert first_row(source.project(["c", "a"])) == [("c", 3), ("a", 1)]
    with pytest.raises(InputError, match="no column 'd'; there are 'a', 'b', 'c'"):
        source.map(np.negative, "d")
    with pytest.raises(InputError, match=r"gave 2 column.*output_columns"):
        list(source.map(data.Duplicate()))
    with pytest.raises(InputError, match="`return` missing"):
        list(source.map(lambda x: None))


@pytest.mark.parametrize(
    ("dataset", "expected"),
    [
        (numbers(5).batch(2), [[0, 1], [2, 3], [4]]),
        (numbers(5).batch(2, drop_remainder=True), [[0, 1], [2, 3]]),
        (numbers(3).repeat(2).batch(4), [[0, 1, 2, 0], [1, 2]]),
        (numbers(5, num_samples=2), [0, 1]),
        (numbers(5, num_shards=2, shard_id=1), [1, 3, 0]),
        (numbers(5, sampler=[4, 4, 1]), [4, 4, 1]),
        (data.GeneratorDataset(lambda: iter([(7,), (8,)]), "n").repeat(2), [7, 8, 7, 8]),
        (data.GeneratorDataset([(7, 1), (8, 2)], ["n", "m"], shuffle=False), [7, 8]),
    ],
)
def test_rows_and_their_number(dataset, expected):
    assert column(dataset) == expected
    assert dataset.get_dataset_size() == len(expected)


def test_an_endless_source_streams():
    made = []

    def source():
        for n in itertools.count():
            made.append(n)
            yield (n,)

    dataset = (
        data.GeneratorDataset(source, "n").map(abs, num_parallel_workers=3).shuffle(4).batch(2)
    )
    assert len(column(itertools.islice(dataset, 5))) == 5
    assert len(made) <= 10 + 4 + 6
    assert column(itertools.islice(numbers(2).repeat(), 5)) == [0, 1, 0, 1, 0]
    assert column(numbers(0).repeat()) == []


def test_a_generator_object_gives_every_pass():
    rows = data.GeneratorDataset((n for n in (4, 5)), "a", python_multiprocessing=False)
    assert rows.get_dataset_size() == 2
    assert [int(value) for [value] in rows.repeat(2)] == [4, 5, 4, 5]


def test_workers_run_at_once():
    meeting = threading.Barrier(3, timeout=10)
    dataset = numbers(6).map(lambda n: (meeting.wait(), n)[1], num_parallel_workers=3)
    assert column(dataset) == list(range(6))


def test_a_seed_fixes_the_rows_with_any_number_of_workers():
    def rows(seed, workers):
        data.set_seed(seed)
        data.set_num_parallel_workers(workers)
        images = data.NumpySlicesDataset([photo(seed=i) for i in range(8)])
        steps = [data.RandomResizedCrop(4), data.RandomApply([data.RandomColor()])]
        return column(images.map(steps).repeat(2).shuffle(5))

    assert rows(1, 1) == rows(1, 4) != rows(2, 4)
    assert rows(None, 1) != rows(None, 1)
    assert len({str(image) for image in rows(1, 1)}) == 16


def test_shuffling_permutes_anew_each_epoch_whatever_follows_it():
    for dataset in (numbers(30, shuffle=None), numbers(30).shuffle(30), numbers(30).shuffle(8)):
        epochs = dataset.create_tuple_iterator(num_epochs=2)
        first, second = column(epochs), column(epochs)
        assert first != second
        assert sorted(first) == sorted(second) == list(range(30))
        assert column(dataset.map(abs)) == first
        with pytest.raises(InputError, match="num_epochs"):
            next(epochs)


def test_shuffled_shards_do_not_overlap_without_a_seed():
    data.set_seed(None)
    shards = [column(numbers(30, shuffle=True, num_shards=2, shard_id=i)) for i in (0, 1)]
    assert sorted(shards[0] + shards[1]) == list(range(30))


def test_a_function_that_works_in_place_leaves_the_source_alone():
    values = np.ones((1, 2))
    assert column(data.NumpySlicesDataset(values).map(lambda x: np.add(x, 1, out=x))) == [[2, 2]]
    assert values.tolist() == [[1, 1]]


def test_rows_before_a_failure_are_delivered():
    def source():
        yield from ((1,), (2,))
        raise OSError("the disk is gone")

    rows = iter(data.GeneratorDataset(source, "n").map(abs, num_parallel_workers=4))
    assert column(itertools.islice(rows, 2)) == [1, 2]
    with pytest.raises(OSError, match="gone"):
        next(rows)


def test_an_image_folder_is_sorted_and_passes_over_stray_files(tmp_path):
    images = {"cat/a.JPG": photo(seed=1), "cat/b.png": photo(seed=2), "dog/a.png": photo(seed=3)}
    strays = [".DS_Store", "cat/Thumbs.db", "cat/._a.JPG", "dog/a.txt", "__MACOSX/a.png", ".git/a"]
    write_folder(tmp_path, dict(reversed(images.items())) | dict.fromkeys(strays, b"junk"))

    dataset = data.ImageFolderDataset(tmp_path, shuffle=False)
    assert dataset.get_class_indexing() == {"cat": 0, "dog": 1}
    assert [(image.tobytes(), label) for image, label in dataset] == [
        (encoded(pixels), label) for pixels, label in zip(images.values(), [0, 0, 1], strict=True)
    ]
    [(image, label)] = data.ImageFolderDataset(tmp_path, class_indexing={"dog": 9}, decode=True)
    np.testing.assert_array_equal(image, images["dog/a.png"])
    assert (label, label.dtype) == (9, np.int32)
    with pytest.raises(InputError, match=r"no images; expected .*CLASS"):
        data.ImageFolderDataset(tmp_path / "cat")


@pytest.mark.parametrize("workers", [1, 3])
def test_a_broken_image_is_named(tmp_path, workers):
    write_folder(tmp_path, {"cat/a.png": photo(), "cat/b.png": encoded(photo())[:80]})
    data.set_num_parallel_workers(workers)
    for dataset in (
        data.ImageFolderDataset(tmp_path, decode=True),
        data.ImageFolderDataset(tmp_path).shuffle(2).map(data.Decode()),
    ):
        with pytest.raises(FormatError, match=r"b\.png: the image is damaged"):
            list(dataset)


def test_images_of_two_sizes_cannot_be_batched(tmp_path):
    write_folder(tmp_path, {"cat/a.png": photo(4, 5), "cat/b.png": photo(6, 7)})
    with pytest.raises(InputError, match=r"a\.png has shape \[4, 5, 3\] and .*b\.png has \[6, 7"):
        list(data.ImageFolderDataset(tmp_path, shuffle=False, decode=True).batch(2))
