"""Every container of one pair gives one result, and what cannot be scored says why."""

import io

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image

from cveval import Evaluator, InputError, InputWarning, evaluate_restoration
from tests.restoration.pairs import noisy_pair

GT, PRED = noisy_pair((24, 31, 3))


def opaque(image):
    return np.dstack([image, np.full(image.shape[:2], np.iinfo(image.dtype).max, image.dtype)])


def as_stream(image):
    return io.BytesIO(imagecodecs.png_encode(image))


@pytest.mark.parametrize(
    "given",
    [
        lambda image: image.transpose(2, 0, 1).copy(),
        lambda image: image[None],
        lambda image: [image.transpose(2, 0, 1)[None]],
        np.asfortranarray,
        opaque,
        Image.fromarray,
        lambda image: [Image.fromarray(opaque(image))],
        as_stream,
    ],
)
def test_arrays_in_any_layout(given):
    found, expected = evaluate_restoration(given(GT), given(PRED)), evaluate_restoration(GT, PRED)
    assert (found.summary, found.gt_digest) == (expected.summary, expected.gt_digest)


def planar(path, image):
    tifffile.imwrite(path, image.transpose(2, 0, 1), photometric="rgb", planarconfig="separate")


def png(path, image):
    path.write_bytes(imagecodecs.png_encode(image))


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("a.png", png),
        ("a.png", lambda path, image: png(path, opaque(image))),
        ("a.png", lambda path, image: png(path, image * np.uint16(257))),
        ("a.bmp", lambda path, image: Image.fromarray(image).save(path)),
        ("a.tif", lambda path, image: Image.fromarray(opaque(image)).save(path)),
        ("a.tif", lambda path, image: tifffile.imwrite(path, image * np.uint16(257))),
        ("a.tif", planar),
        ("a.npy", lambda path, image: np.save(path, (image * np.uint16(257)).astype(">u2"))),
        ("a.npy", lambda path, image: np.save(path, image.transpose(2, 0, 1)[None])),
    ],
)
def test_files_and_folders_of_any_format(name, write, tmp_path):
    for side, image in ("gt", GT), ("pred", PRED):
        (tmp_path / side).mkdir()
        write(tmp_path / side / name, image)
    for luma, below in (False, ""), (True, name):
        found = evaluate_restoration(tmp_path / "gt" / below, tmp_path / "pred" / below, luma=luma)
        assert found.summary == pytest.approx(evaluate_restoration(GT, PRED, luma=luma).summary)


@pytest.mark.parametrize("name", ["a.png", "a.gif", "a.bmp", "a.tif"])
def test_a_palette_stands_for_its_colours(name, tmp_path):
    image = Image.fromarray(GT).quantize(13)
    image.save(tmp_path / name)
    for given in tmp_path / name, image:
        assert evaluate_restoration(given, np.asarray(image.convert("RGB"))).summary["MSE"] == 0


def test_floats_and_bands_need_their_options():
    expected = pytest.approx(evaluate_restoration(GT, PRED, luma=True).summary)
    assert evaluate_restoration(GT / 255, PRED / 255, data_range=1, luma=True).summary == expected
    assert evaluate_restoration(GT, PRED * 1.0, data_range=255, luma=True).summary == expected
    gt, pred = noisy_pair((12, 14, 16))
    assert len(evaluate_restoration(gt, pred, layout="HW").per_image) == 12
    bands = evaluate_restoration(gt, pred, layout="HWC")
    assert "16 bands" in str(bands)


@pytest.mark.parametrize("bands", [2, 4, 5])
@pytest.mark.parametrize("planes", ["contig", "separate"])
def test_every_band_of_a_tiff_is_scored(bands, planes, tmp_path):
    gt, pred = noisy_pair((12, 14, bands))
    stored = gt if planes == "contig" else gt.transpose(2, 0, 1)
    tifffile.imwrite(tmp_path / "a.tif", stored, photometric="minisblack", planarconfig=planes)
    found, expected = (
        evaluate_restoration(side, pred, layout="HWC").summary for side in (tmp_path / "a.tif", gt)
    )
    assert found == expected


def with_nan():
    image = PRED / 255
    image[3, 5, 1] = np.nan
    return image


@pytest.mark.parametrize(
    ("gt", "pred", "options", "message"),
    [
        (GT / 255, PRED / 255, {}, "float64, which does not state a range"),
        (GT, PRED.astype(np.uint16), {}, "uint16, but its ground truth is uint8"),
        (GT, PRED / 255, {"data_range": 1}, "values up to 255, but data_range is 1"),
        (GT, PRED[1:], {}, "is 31 x 23, but its ground truth is 31 x 24"),
        (GT, PRED[..., 0], {}, "have 1 and 3 channels"),
        (GT, PRED, {"crop_border": 7}, "17 x 10 after crop_border=7, but SSIM needs 11"),
        (GT, PRED, {"crop_border": 70}, "0 x 0 after"),
        (GT, PRED, {"crop_border": -1}, "crop_border is -1"),
        (GT, PRED, {"data_range": 0}, "data_range is 0"),
        (GT, np.dstack([PRED, GT[..., 0]]), {}, "transparent pixels"),
        (GT / 255, with_nan(), {"data_range": 1}, "row 3, column 5: the value is nan"),
        ([GT, GT], [PRED], {}, "has 2 images, and the predictions have 1"),
        (*noisy_pair((12, 14, 16)), {}, "Pass layout"),
        (*noisy_pair((12, 14, 2)), {"layout": "HWC", "luma": True}, "luma .* needs RGB"),
        (GT, PRED, {"gt_suffix": "_a"}, "two folders"),
    ],
)
def test_what_cannot_be_scored(gt, pred, options, message):
    with pytest.raises(InputError, match=message):
        evaluate_restoration(gt, pred, **options)


@pytest.mark.parametrize(
    ("name", "mode"), [("a.png", "RGBA"), ("a.png", "LA"), ("a.png", "P"), ("a.tif", "RGBA")]
)
def test_a_transparent_file_is_refused(name, mode, tmp_path):
    image = Image.fromarray(np.dstack([GT, np.maximum(GT[..., 0], 1)]))
    (image.quantize(9) if mode == "P" else image.convert(mode)).save(tmp_path / name)
    with pytest.raises(InputError, match="transparent pixels"):
        evaluate_restoration(tmp_path / name, tmp_path / name)


@pytest.mark.parametrize(("scale", "data_range"), [(255, 255), (1, 1)])
def test_floats_on_another_scale_give_a_warning(scale, data_range):
    with pytest.warns(InputWarning, match="far from a data_range"):
        evaluate_restoration(GT / scale, PRED / scale, data_range=data_range)


def test_batches_give_the_whole_and_a_repeated_image_counts_once():
    gt, pred = np.stack([noisy_pair((12, 12, 3), seed) for seed in range(5)], axis=1)
    evaluator, whole = Evaluator("restore"), evaluate_restoration(gt, pred)
    evaluator.update(pred=pred[2:], gt=gt[2:], image_ids=[2, 3, 4])
    evaluator.update(pred=pred[:3], gt=gt[:3], image_ids=[0, 1, 2])
    result = evaluator.compute()
    assert (result.to_dict(), result.gt_digest) == (whole.to_dict(), whole.gt_digest)
    with pytest.warns(InputWarning, match="no images"):
        assert Evaluator("restore").compute().to_dict()["summary"]["PSNR"] is None


def test_a_missing_prediction(tmp_path):
    for path in "gt/a.png", "gt/b.png", "pred/a.png":
        (tmp_path / path).parent.mkdir(exist_ok=True)
        png(tmp_path / path, GT)
    with pytest.raises(InputError, match="no prediction for 1 of 2"):
        evaluate_restoration(tmp_path / "gt", tmp_path / "pred")
    with pytest.warns(InputWarning, match="scored as empty"):
        result = evaluate_restoration(tmp_path / "gt", tmp_path / "pred", missing="empty")
    assert result.per_image["b"]["MAE"] == pytest.approx(GT.mean() / 255)
