"""A real export to C, killed at each of its hundreds of file operations."""

from functools import partial

import pytest

from exporter.c import export_c
from exporter.c.folder import write_folder
from tests.support.colours import colour_model
from tests.support.killing import contents, killed_at_each_step


@pytest.mark.parametrize("earlier", [None, "other"])
def test_a_killed_export_can_be_run_again(tmp_path, earlier):
    folder = tmp_path / "out"
    export = partial(export_c, colour_model(), shapes={"data": (1, 3, 8, 8)})
    export(tmp_path / "whole")
    folder.mkdir()
    if earlier:
        export(folder, prefix=earlier)
    files = {name: [data] for name, data in contents(tmp_path / "whole").items()}
    for _ in killed_at_each_step(partial(write_folder, folder, files), folder):
        write_folder(folder, files)
        assert contents(folder) == contents(tmp_path / "whole")
