import pytest

from cveval.formats.common.xml import parse_xml


@pytest.mark.parametrize("declared", ['version="1.0" encoding="GB2312"', 'encoding="gbk"'])
@pytest.mark.parametrize("written", ["gbk", "utf-8"])
def test_a_legacy_encoding_with_any_declaration(declared, written):
    data = f"<?xml {declared}?><annotation><name>喆</name></annotation>".encode(written)
    assert parse_xml(data, "a.xml").findtext("name") == "喆"
