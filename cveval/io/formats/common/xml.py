"""XML, without the features that let a file expand or reach other files."""

from typing import TypeAlias

from lxml import etree

from cveval.errors import InputError
from cveval.io.text import decode

Element: TypeAlias = etree._Element

# Windows editors declare the narrow encoding and write the wide one. Python has its own spellings.
_WIDER = {b"gb2312": "gb18030", b"gbk": "gb18030", b"shift_jis": "cp932", b"euc-kr": "cp949"}
_WIDER |= {b"ks_c_5601": "cp949", b"latin_1": "iso-8859-1"}


def parse_xml(data: bytes, name: str) -> Element:
    """The root element, with every tag in lower case and without its namespace."""
    head = data[:100].partition(b"?>")[0].lower()
    # Converting a file to UTF-8 leaves its old declaration, and other bytes rarely pass as UTF-8.
    if b"encoding" in head and b"utf" not in head and data.decode(errors="ignore").encode() != data:
        data = data.lstrip()
        encoding = next((wide for narrow, wide in _WIDER.items() if narrow in head), None)
    else:
        data, encoding = decode(data, name).encode().lstrip(), "utf-8"
        # The declaration has no more to say, and scripts often write a faulty one.
        data = data.partition(b">")[2] if data.startswith(b"<?xml") else data
    if not data.strip(b"\x1a \t\r\n"):
        raise InputError(f"{name}: the file is empty. Export it again, or remove it.")
    parser = etree.XMLParser(
        encoding=encoding,
        resolve_entities=False,
        no_network=True,
        remove_comments=True,
        remove_pis=True,
    )
    try:
        root = etree.fromstring(data.rstrip(b"\x1a"), parser)
    except etree.XMLSyntaxError as error:
        raise InputError(
            f"{name}: this is not well-formed XML ({error.msg}). Mend it there, or export it "
            "again, as UTF-8."
        ) from None
    info = root.getroottree().docinfo
    if info.system_url or (info.internalDTD is not None and info.internalDTD.entities()):
        raise InputError(
            f"{name}: it declares XML entities or an external DTD, which can exhaust memory or "
            "read other files, and are refused. Remove the <!DOCTYPE ...> part."
        )
    for element in root.iter(etree.Element):
        if (tag := element.tag.rpartition("}")[2].lower()) != element.tag:
            element.tag = tag
    return root
