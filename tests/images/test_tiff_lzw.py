import numpy as np
import pytest
import tifffile
from PIL import Image

from cveval import InputError
from cveval.images.open import open_image
from cveval.images.tiff_lzw import check_codes, read_small_lzw

LABELS = np.random.default_rng(0).integers(200, size=(90, 100)).repeat(3, 1)


@pytest.mark.parametrize("dtype", ["u1", "u2", "i4"])
@pytest.mark.parametrize("predictor", [1, 2])
@pytest.mark.parametrize("strip_size", [2000, 10**6])
def test_the_kernel_reads_what_libtiff_writes(tmp_path, dtype, predictor, strip_size):
    options = {"compression": "tiff_lzw", "strip_size": strip_size, "tiffinfo": {317: predictor}}
    Image.fromarray(LABELS.astype(dtype)).save(path := tmp_path / "a.tif", **options)
    with tifffile.TiffFile(path) as file:
        assert np.array_equal(read_small_lzw(file.pages[0], str(path)), LABELS)


@pytest.mark.parametrize(("stack", "tile"), [((), None), ((), (32, 32)), ((5,), None)])
def test_a_string_right_after_a_clear_code_is_refused(tmp_path, stack, tile):
    samples = np.broadcast_to(LABELS.astype(np.uint8), stack + LABELS.shape)
    tifffile.imwrite(path := tmp_path / "a.tif", samples, compression="lzw", tile=tile)
    assert np.array_equal(open_image(str(path)).read(), samples)
    with tifffile.TiffFile(path) as file:
        start = file.pages[-1].dataoffsets[-1]
    content = bytearray(path.read_bytes())
    content[start + 1] = 0x7F
    path.write_bytes(content)
    with pytest.raises(InputError, match=r"a\.tif.*LZW data is corrupt"):
        open_image(str(path)).read()


def test_codes_from_before_tiff_6_are_checked_in_their_own_order():
    def stream(*codes):
        return sum(code << 9 * place for place, code in enumerate(codes)).to_bytes(9, "little")

    check_codes(stream(256, 7, 258, 259, 257), 5, 1)
    with pytest.raises(ValueError, match="corrupt"):
        check_codes(stream(256, 7, 259, 259, 257), 5, 1)
