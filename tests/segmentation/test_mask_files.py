import json
import threading
import tracemalloc

import numpy as np
import pytest
import tifffile
from PIL import Image

from cveval import InputError, InputWarning, evaluate_masks
from cveval.labels import counting
from cveval.labels.presets import voc_colour
from cveval.labels.settings import mask_settings

GT, PRED = np.random.default_rng(0).choice(np.uint8([0, 3, 9]), (2, 21, 35))
COLOURS = np.uint8([voc_colour(label) for label in range(256)])
WRITERS = {
    "grey.bmp": lambda path: Image.fromarray(GT).save(path),
    "grey.gif": lambda path: Image.fromarray(GT).save(path),
    "rgb.tif": lambda path: Image.fromarray(GT).convert("RGB").save(path),
    "alpha.png": lambda path: Image.fromarray(GT).convert("LA").save(path),
    "wide.png": lambda path: Image.fromarray(GT.astype(np.uint16)).save(path),
    "wide.tif": lambda path: tifffile.imwrite(path, GT.astype(np.uint16), byteorder=">"),
    "float.tif": lambda path: tifffile.imwrite(path, GT.astype(np.float32)),
    "inverted.tif": lambda path: tifffile.imwrite(path, GT, photometric="miniswhite"),
    "axes.npy": lambda path: np.save(path, np.asfortranarray(GT[None].astype(">i4"))),
}


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("strip_pixels", [100, 10**6])
def test_formats_whole_and_in_strips(tmp_path, monkeypatch, name, strip_pixels):
    expected = evaluate_masks(GT, PRED).confusion
    monkeypatch.setattr(counting, "STRIP_PIXELS", strip_pixels)
    path, limit = tmp_path / name, Image.MAX_IMAGE_PIXELS
    WRITERS[name](path)
    assert np.array_equal(evaluate_masks(path, PRED).confusion, expected)
    assert limit == Image.MAX_IMAGE_PIXELS
    path.write_bytes(path.read_bytes()[:-150])
    with pytest.raises(InputError, match=name):
        evaluate_masks(path, PRED)


def test_palette_image_renumbered_by_an_optimiser(tmp_path):
    Image.fromarray(COLOURS[GT]).quantize(3).save(tmp_path / "a.png")
    assert evaluate_masks(tmp_path / "a.png", GT, palette=COLOURS[:10]).summary["mIoU"] == 1


def test_colours_by_preset_and_by_brightness(tmp_path):
    Image.fromarray(COLOURS[GT]).save(path := tmp_path / "a.png")
    assert evaluate_masks(path, GT, preset="voc").summary["mIoU"] == 1
    assert evaluate_masks(path, GT > 0, threshold=0).summary["mIoU"] == 1


def test_colour_outside_the_palette():
    with pytest.raises(InputError, match="192 0 0 is not in the palette"):
        evaluate_masks(COLOURS[GT], PRED, palette=COLOURS[:9])


def test_jpeg_needs_a_threshold_whatever_its_name(tmp_path):
    mask = np.kron(np.eye(2, dtype=np.uint8), np.ones((16, 16), np.uint8))
    Image.fromarray(mask * 255).save(tmp_path / "a.png", "JPEG")
    with pytest.raises(InputError, match=r"a\.png.*JPEG.*--threshold"):
        evaluate_masks(mask, tmp_path / "a.png")
    assert evaluate_masks(mask > 0, tmp_path / "a.png", threshold=127).summary["mIoU"] == 1


def test_mask_in_alpha_and_several_pages_are_refused(tmp_path):
    Image.fromarray(np.dstack([GT * 0, GT])).save(tmp_path / "a.png")
    Image.fromarray(GT).save(
        tmp_path / "b.gif", save_all=True, append_images=[Image.fromarray(~GT)]
    )
    for name, words in (("a.png", "alpha"), ("b.gif", "pages")):
        with pytest.raises(InputError, match=words):
            evaluate_masks(tmp_path / name, GT)


def folders(parent, truths, guesses):
    for side, images in (("gt", truths), ("pred", guesses)):
        (parent / side).mkdir(parents=True)
        for number, image in enumerate(images):
            Image.fromarray(np.uint8(image)).save(parent / side / f"{number}.png")
    return parent / "gt", parent / "pred"


def test_missing_prediction_as_empty(tmp_path):
    sides = folders(tmp_path, [[[0, 1, 2]]] * 2, [[[0, 1, 1]]])
    with pytest.warns(InputWarning, match="scored as empty"):
        background = evaluate_masks(*sides, missing="empty")
        nothing = evaluate_masks(*sides, missing="empty", reduce_zero_label=True)
    assert background.per_image["1"]["pixel_accuracy"] == 1 / 3
    assert nothing.per_image["1"]["pixel_accuracy"] == 0
    assert background.images[1] == ("1", str(sides[0] / "1.png"), None)


def test_memory_grows_by_the_rows_alone():
    gt, pred = np.random.default_rng(0).integers(60, size=(2, 128, 128), dtype=np.uint8)
    peaks = []
    for count in (20, 20, 220):
        tracemalloc.start()
        evaluate_masks([gt] * count, [pred] * count, threads=1)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    # The 3,600 cells of an image take 86 kB, and its 60 rows 2.4 kB.
    assert (peaks[2] - peaks[1]) / 200 < 12_000


def test_a_large_image_is_abandoned_on_request():
    stop = threading.Event()
    stop.set()
    with pytest.raises(InterruptedError):
        counting.count_pair(counting.MaskPair("a", GT, PRED), mask_settings(), stop=stop)


@pytest.mark.parametrize(
    ("name", "gt", "pred", "options"),
    [
        ("semantic-voc2012-22", "gt", "pred", {"num_classes": 21}),
        ("semantic-voc2012-22", "gt_rgb", "pred_rgb", {"preset": "voc"}),
        ("semantic-voc2012-300", "gt", "pred", {"preset": "voc"}),
        ("semantic-ade20k-3", "gt", "pred_synthetic", {"num_classes": 151, "ignore_index": 0}),
        ("semantic-ade20k-3", "gt", "pred_synthetic", {"preset": "ade20k"}),
        ("binary-saliency-3", "gt", "pred", {"threshold": 127}),
    ],
)
def test_public_sets(shared_data, name, gt, pred, options):
    expected = json.loads((shared_data / name / "expected.json").read_text())
    expected = expected.get("dataset", expected)
    result = evaluate_masks(shared_data / name / gt, shared_data / name / pred, **options)
    if "confusion_matrix" in expected:
        assert result.confusion_matrix.tolist() == expected["confusion_matrix"]
    else:
        first = int("preset" in options)
        cells = result.confusion + np.array([first, first, 0])
        assert cells.tolist() == expected["confusion_nonzero_row_col_count"]
    keys = result.summary.keys() - {"kappa"}
    assert {key: result.summary[key] for key in keys} == {key: expected[key] for key in keys}
