"""XML, without the features that let a file expand or reach other files."""

import re
from typing import TypeAlias

from lxml import etree

from cveval.errors import InputError, brief
from cveval.io.text import decode

Element: TypeAlias = etree._Element

_ENCODING = re.compile(rb"""\s*<\?xml[^>]*?encoding\s*=\s*["']([\w.:-]+)["']""")
# Windows editors declare the narrow encoding and write the wide one.
_WIDER = {"gb2312": "gb18030", "gbk": "gb18030", "shift_jis": "cp932", "euc-kr": "cp949"}


def parse_xml(data: bytes, name: str) -> Element:
    """The root element, with every tag in lower case and without its namespace."""
    data = _decoded(data, name).encode().lstrip()
    # The declaration has no more to say, and scripts often write a faulty one.
    data = data.partition(b">")[2] if data.startswith(b"<?xml") else data
    if not data.strip(b"\x1a \t\r\n"):
        raise InputError(f"{name}: the file is empty. Export it again, or remove it.")
    parser = etree.XMLParser(
        encoding="utf-8",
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


def _decoded(data: bytes, name: str) -> str:
    declared = _ENCODING.match(data)
    encoding = declared[1].decode().lower() if declared else "utf-8"
    # Converting a file to UTF-8 leaves its old declaration, and other bytes rarely pass as UTF-8.
    if encoding.startswith("utf") or data.decode(errors="ignore").encode() == data:
        return decode(data, name)
    try:
        return data.decode(_WIDER.get(encoding, encoding))
    except (LookupError, ValueError):
        raise InputError(
            f"{name}: it cannot be read in the encoding that it declares, {brief(encoding)}. "
            "Save it as UTF-8."
        ) from None
