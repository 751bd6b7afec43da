import pytest

from netbrew.data.paths import fixed_part, matching_paths
from netdef.errors import InputError
from tests.support.photos import write_folder

VISIBLE = ["a/b/c/3.png", "a/b/2.png", "a/1.png", "a/1.txt", "0.png"]


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("**/*.png", "0.png a/1.png a/b/2.png a/b/c/3.png"),
        ("**.png", "0.png a/1.png a/b/2.png a/b/c/3.png"),
        ("**/**/[23].png", "a/b/2.png a/b/c/3.png"),
        ("**/b/*.png", "a/b/2.png"),
        ("*/1.*", "a/1.png a/1.txt"),
        ("a/b/**", "a/b/2.png a/b/c a/b/c/3.png"),
        (".cache/*", ".cache/4.png"),
    ],
)
def test_patterns(tmp_path, pattern, expected):
    hidden = [".cache/4.png", "__MACOSX/5.png", "a/._1.png"]
    root = write_folder(tmp_path / "trip [2020]", dict.fromkeys(VISIBLE + hidden, b""))
    (root / "a/loop").symlink_to(root)
    found = [path.relative_to(root).as_posix() for path in matching_paths(root / pattern)]
    assert found == expected.split()


def test_the_folder_of_a_pattern_and_one_that_matches_nothing(tmp_path):
    assert fixed_part(tmp_path / "*" / "b" / "*.png") == tmp_path
    with pytest.raises(InputError, match=r"\*\.png: no such file"):
        matching_paths(tmp_path / "**" / "*.png")
