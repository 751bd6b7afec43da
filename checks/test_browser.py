"""The example page in headless Chromium, with a trained ResNet-18."""

import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

import netbrew
from examples.browser.build import build
from examples.timm_resnet import download

PATIENCE = 120_000  # ms


@pytest.fixture(scope="module")
def model():
    model = download()
    model.labels = [f"<i>{label}</i>" for label in model.labels]  # these must stay text
    return model


@pytest.fixture(scope="module")
def shrunk(model):
    return netbrew.Predictor(netbrew.shrink(model, "int8").model)


@pytest.fixture(scope="module")
def page(model, tmp_path_factory):
    site = tmp_path_factory.mktemp("site")
    model.save(saved := tmp_path_factory.mktemp("model"))
    build(saved, site, "--weights", "int8")
    assert sum(file.stat().st_size for file in site.iterdir()) < 13e6
    handler = partial(SimpleHTTPRequestHandler, directory=site)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server, sync_playwright() as driver:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        page = driver.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.set_default_timeout(PATIENCE)
        page.goto(f"http://127.0.0.1:{server.server_port}")
        expect(page.locator("#photo")).to_be_enabled(timeout=PATIENCE)
        yield page
        server.shutdown()


def choose(page, path):
    page.set_input_files("#photo", path)
    expect(page.locator("#status")).to_contain_text(path.name, timeout=PATIENCE)


def test_a_file_that_is_no_picture_is_named(page, tmp_path):
    (tmp_path / "notes.jpg").write_text("not a photo")
    choose(page, tmp_path / "notes.jpg")
    assert "is not a picture" in page.inner_text("#status")


@pytest.mark.parametrize("sideways", [False, True], ids=["upright", "turned by its EXIF"])
def test_the_page_sees_what_the_predictor_sees(page, model, shrunk, shared, tmp_path, sideways):
    cup = np.load(shared / "zoo" / "photo.npy")[::-1, 160:, 320:].transpose(1, 2, 0)
    image, exif = Image.fromarray(cup.astype(np.uint8)).resize((450, 380)), Image.Exif()
    if sideways:
        image, exif[0x0112] = image.transpose(Image.Transpose.ROTATE_90), 6
    path = tmp_path / f"cup-{sideways}.jpg"
    image.save(path, exif=exif, quality=95)
    choose(page, path)

    [[scores]] = shrunk.run([model.preprocessing(path.read_bytes())[None]])
    labels, shares = (page.locator(part).all_inner_texts() for part in (".label", ".share"))
    best = np.argsort(-scores)[:5]
    assert labels == [model.labels[number] for number in best]
    assert [float(share[:-1]) for share in shares] == pytest.approx(100 * scores[best], abs=0.06)
