"""The call that prepares a photo, optimised for this processor and under sanitizers."""

import numpy as np
import pytest
from PIL import Image

import netbrew
from tests.exporter.c.test_photos import RECIPES, in_python, noise, with_steps
from tests.support.standalone import LIBRARY, SANITIZERS, call

COMPILERS = {
    "array BILINEAR": "gcc",
    "array BICUBIC": "clang",
    "array AREA": "gcc",
    "Pillow ANTIALIAS": "gcc",
    "Pillow NEAREST": "clang",
    "cropped first": "gcc",
}


@pytest.mark.parametrize(("recipe", "compiler"), COMPILERS.items())
def test_random_sizes_give_pythons_bits(tmp_path, recipe, compiler):
    model = with_steps(RECIPES[recipe])
    netbrew.export_c(model, tmp_path, shapes={"x": in_python(model, noise(9, 9)).shape})
    checks = SANITIZERS if compiler == "gcc" else []
    call(compiler, "-O2", "-march=native", *checks, "demo.c", *LIBRARY, "-o", "demo", cwd=tmp_path)
    for size in np.exp(np.random.default_rng(0).uniform(0, 7.5, (25, 2))).astype(int):
        Image.fromarray(noise(*size)).save(tmp_path / "a.ppm")
        call(tmp_path / "demo", "a.ppm", "x.bin", cwd=tmp_path)
        expected = in_python(model, noise(*size)).ravel()
        np.testing.assert_array_equal(np.fromfile(tmp_path / "x.bin", np.float32), expected, size)
