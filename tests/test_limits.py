"""A small file that promises a huge amount is refused before it takes the memory."""

import gzip
import json
import struct
import subprocess
import sys
import zlib

import numpy as np
import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_AS")

CAPPED = """
import resource
resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))
from cveval.cli.main import main
main()
"""


def coco(folder, segmentation, side=100):
    shared = {"image_id": 1, "category_id": 1, "segmentation": segmentation}
    images = [{"id": 1, "width": side, "height": side}]
    truth = {"images": images, "categories": [{"id": 1}], "annotations": [shared]}
    (folder / "gt.json").write_text(json.dumps(truth))
    (folder / "pred.json").write_text(json.dumps([shared | {"score": 1}]))
    return "detect", "gt.json", "pred.json", "--iou-type", "segm"


def results(folder, content):
    arguments = coco(folder, [[0, 0, 9, 0, 9, 9]])
    (folder / "pred.json").write_bytes(content)
    return arguments


def label_file(folder, name, content):
    (folder / name).write_bytes(content)
    return "masks", name, name


def png(width, height, interlaced=False):
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 0, 0, 0, interlaced)
    chunks = header, b"IDAT" + zlib.compress(bytes(1000)), b"IEND"
    return b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, chunks))


def npy(shape):
    header = repr({"descr": "|u1", "fortran_order": False, "shape": shape}).encode().ljust(117)
    return b"\x93NUMPY\x01\x00" + struct.pack("<H", 118) + header + b"\n"


def nifti(side):
    import nibabel

    header = nibabel.Nifti1Header()
    header.set_data_shape((side, side, side))
    header.set_data_dtype(np.uint8)
    return gzip.compress(header.binaryblock + bytes(1000))


def many_labels(folder):
    np.save(folder / "gt.npy", np.arange(300 * 300).reshape(300, 300))
    return "masks", "gt.npy", "gt.npy", "--ignore-index", "none"


def entities(folder):
    levels = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(10))
    (folder / "a.xml").write_text(f'<!DOCTYPE a [<!ENTITY e0 "x">{levels}]><annotation>&e10;')
    return "detect", "a.xml", "a.xml"


ZIGZAG = [value for step in range(400) for value in (step % 2 * 60000, step * 100)]
CASES = {
    "nesting": (lambda f: results(f, b"[" * 10**6), "nested"),
    "digits": (lambda f: results(f, b'[{"image_id": ' + b"1" * 10**6 + b"}]"), "digits"),
    "gzip": (lambda f: results(f, gzip.compress(b" " * 2**24) * 2000), "CVEVAL_MAX_EXPANSION"),
    "vertex": (lambda f: coco(f, [[0, 0, 9, 9, 1e12, 5]]), "CVEVAL_MAX_POLYGON_COORDINATE"),
    "canvas": (lambda f: coco(f, [[0, 0, 9, 0, 9, 9]], 10**6), "CVEVAL_MAX_PIXELS"),
    "runs": (lambda f: coco(f, [ZIGZAG], 60000), "CVEVAL_MAX_MASK_RUNS"),
    "png": (lambda f: label_file(f, "a.png", png(10**5, 10**5)), "CVEVAL_MAX_PIXELS"),
    "interlaced": (
        lambda f: label_file(f, "a.png", png(50000, 50000, True)),
        "CVEVAL_MAX_IMAGE_BYTES",
    ),
    "npy": (lambda f: label_file(f, "a.npy", npy((60000, 60000))), "a.npy"),
    "nifti": (lambda f: label_file(f, "a.nii.gz", nifti(1500)), "CVEVAL_MAX_IMAGE_BYTES"),
    "classes": (many_labels, "CVEVAL_MAX_CLASSES"),
    "entities": (entities, "entit"),
}


@pytest.mark.parametrize("name", CASES)
def test_refused_under_a_memory_cap(name, tmp_path):
    write, expected = CASES[name]
    command = [sys.executable, "-c", CAPPED, *write(tmp_path), "--threads", "2"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (2, ""), done.stderr
    assert expected in done.stderr
    assert "Traceback" not in done.stderr
