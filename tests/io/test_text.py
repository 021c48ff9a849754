import os

import numpy as np
import pytest

from cveval import InputError
from cveval.io.json_text import parse_documents
from cveval.io.npy import NpyFile
from cveval.io.text import decode

ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("text", ["°C\né", "½\nü\nµm", "a€\nÅland", "1", "chèvre 0.5 1 2 3 4\n"])
def test_short_texts_are_never_misread(text, encoding):
    assert decode(text.encode(encoding), "a") == text


def test_binary_is_no_text():
    with pytest.raises(InputError, match="a, byte 4: this is not text"):
        decode(b"abc\0\xff", "a")


@pytest.mark.parametrize("text", ['{"a":1}\n{"b":2}\n', '{"a":1}{"b":2}', '{\n"a":1\n}\n{"b":2}'])
def test_json_values_in_a_row(text):
    assert parse_documents(text.encode(), "a") == [{"a": 1}, {"b": 2}]
    with pytest.raises(InputError, match="extra data"):
        parse_documents(text.encode() + b" [1, 2, 3, 4]", "a")


@pytest.mark.parametrize("order", "CF")
def test_an_npy_file_that_changes_is_an_error(tmp_path, order):
    path, values = str(tmp_path / "a.npy"), np.arange(6000).reshape(20, -1).copy(order)
    for change in (lambda: os.truncate(path, 200), lambda: np.save(path, np.r_[values, values])):
        np.save(path, values)
        file = NpyFile(path)
        assert np.array_equal(file.read(), values)
        change()
        with pytest.raises(InputError, match="changed while being read"):
            file.read()
