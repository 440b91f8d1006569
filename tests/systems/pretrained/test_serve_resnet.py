"""The serving example, with real weights, on the photographs that scikit-image ships."""

import subprocess
import sys
from importlib.resources import files

import numpy as np
import pytest
from PIL import ExifTags, Image

import serve_resnet

PHOTOS = files("skimage") / "data"
SUBJECTS = {
    "chelsea.png": {"tabby", "tiger cat", "Egyptian cat"},
    "coffee.png": {"espresso"},
    "motorcycle_left.png": {"moped", "motor scooter"},
    "camera.png": {"tripod"},  # in grey
}


def serve(*paths):
    run = subprocess.run(
        [sys.executable, serve_resnet.__file__, *paths], capture_output=True, text=True, timeout=240
    )
    return run, [line.split("\t") for line in run.stdout.splitlines()]


@pytest.fixture(scope="module")
def classify():
    return serve_resnet.Classifier()


def test_each_of_many_files_gets_its_own_answer_in_order():
    names = list(SUBJECTS) * 5
    run, rows = serve(*(PHOTOS / name for name in names))
    assert run.returncode == 0, run.stderr
    assert [row[0] for row in rows] == [str(PHOTOS / name) for name in names]
    for name, row in zip(names, rows, strict=True):
        assert row[1] in SUBJECTS[name]
    assert rows == rows[: len(SUBJECTS)] * 5


def test_unreadable_files_are_named_and_the_rest_are_classified(tmp_path):
    text, cut, missing = tmp_path / "notes.png", tmp_path / "cut off.png", tmp_path / "missing.png"
    text.write_text("not a picture")
    cut.write_bytes((PHOTOS / "coffee.png").read_bytes()[:5000])
    run, rows = serve(text, cut, PHOTOS / "coffee.png", missing)
    assert run.returncode == 1
    assert [row[1] for row in rows] == ["espresso"]
    assert all(f"{path}: " in run.stderr for path in (text, cut, missing))


def test_a_photograph_stored_on_its_side_is_turned_upright(classify, tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    with Image.open(PHOTOS / "chelsea.png") as image:
        image.transpose(Image.Transpose.ROTATE_90).save(tmp_path / "side.png", exif=exif)
    assert classify(tmp_path / "side.png") == classify(PHOTOS / "chelsea.png")


def test_sixteen_bits_of_grey_give_what_eight_do(classify, tmp_path):
    with Image.open(PHOTOS / "camera.png") as image:
        Image.fromarray(np.asarray(image).astype(np.uint16) * 257).save(tmp_path / "deep.png")
    assert classify(tmp_path / "deep.png") == classify(PHOTOS / "camera.png")
