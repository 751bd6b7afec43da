"""Fixtures for checks against the shared models and recordings, and against the real Caffe2."""

import subprocess

import pytest

from benchmarks import shared as shared_files


@pytest.fixture(scope="session")
def shared():
    """The folder of models, recorded answers and acceptance tests."""
    return shared_files.SHARED


@pytest.fixture(scope="session")
def oracle():
    """The path of a Python with the real Caffe2. Run it from outside this repository."""
    return shared_files.caffe2_python()


@pytest.fixture(scope="session")
def zoo():
    """A function from a zoo model's name to a folder with its nets, input.npy and inputs.json."""
    return shared_files.zoo_folder


@pytest.fixture(scope="module")
def wine(tmp_path_factory):
    """Gives Wine a new Windows of its own, and ends it afterwards."""
    home = tmp_path_factory.mktemp("wine")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("WINEPREFIX", str(home))
        patch.setenv("WINEDEBUG", "-all")
        patch.setenv("WINEDLLOVERRIDES", "mscoree,mshtml,winemenubuilder.exe=")
        yield
        subprocess.run(["wineserver", "--kill"], check=False)
