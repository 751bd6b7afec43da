import pytest

from netbrew.batch.truth import Classes, Tag, truth_of_folders, truth_of_records

BIRDS = ["n00000001 crane", "n00000002 Wren, jenny wren", "n00000003 crane"]


def classes(labels_or_count, first=None):
    labels = labels_or_count if isinstance(labels_or_count, list) else None
    return Classes(labels, lambda: labels_or_count, first)


@pytest.mark.parametrize(
    ("folders", "model", "certain", "doubt"),
    [
        ("n00000003 wren", BIRDS, [2, 1], ""),
        ("crane wren", BIRDS, [None, 1], "several labels: 'crane'"),
        ("a b c", BIRDS, [None] * 3, "no label: 'a', 'b', 'c'"),
        ("A a", ["a", "A"], [1, 0], ""),
        ("maillot", ["maillot, tank suit", "maillot"], [1], ""),
        ("1 2", ["2", "1", "0"], [1, 0], ""),
        ("0 2", 3, [0, 2], ""),
        ("1 3", 3, [0, 2], ""),
        ("0 3", 3, [None] * 2, "from 0 to 3, but the model has 3"),
        ("cat dog", 2, [0, 1], ""),
        ("cat dog", 1000, [None] * 2, "no labels for the folders 'cat', 'dog'"),
    ],
)
def test_folders(folders, model, certain, doubt):
    truth = truth_of_folders(folders.split(), True, classes(model))
    assert [truth.classes.get(name) for name in folders.split()] == certain
    assert doubt in "".join(truth.doubts) and bool(truth.doubts) == bool(doubt)


def test_folders_of_folders_are_not_classes_by_their_order():
    assert not truth_of_folders(["train", "val"], False, classes(2)).classes


def imagenet(*numbers):
    return [Tag(n, (f"n{n:08}", "crane"), True) for n in numbers]


def unnamed(*numbers, may_count_from_1=True):
    return [Tag(n, (), may_count_from_1) for n in numbers]


@pytest.mark.parametrize(
    ("tags", "model", "certain", "doubt"),
    [
        (imagenet(1, 3), classes(BIRDS[::-1]), [2, 0], ""),
        (imagenet(1, 2), classes(1000), [0, 1], ""),
        (imagenet(1, 1000), classes(1001), [1, 1000], ""),
        (imagenet(1, 3), classes(["x", "y", "z"]), [0, 2], ""),
        (imagenet(2, 9), classes(BIRDS), [1, None], "several labels"),
        (unnamed(0, 2, -1), classes(3), [0, 2, None], ""),
        (unnamed(1, 3), classes(3), [0, 2], ""),
        (unnamed(1, 2), classes(3), [None] * 2, "from 0 or from 1"),
        (unnamed(1, 2), classes(3, first=1), [0, 1], ""),
        (unnamed(1, 2), classes(3, first=0), [1, 2], ""),
        (unnamed(0, 2), classes(3, first=1), [None] * 2, "counted from 1"),
        (unnamed(1, 2, may_count_from_1=False), classes(3), [1, 2], ""),
        (unnamed(1, 7, may_count_from_1=False), classes(3), [None] * 2, "the model has 3"),
        (unnamed(None), classes(3), [None], ""),
    ],
)
def test_records(tags, model, certain, doubt):
    truth = truth_of_records(tags, model)
    assert list(map(truth.classes.get, tags)) == certain
    assert doubt in "".join(truth.doubts) and bool(truth.doubts) == bool(doubt)
