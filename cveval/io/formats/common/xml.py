"""XML in any encoding, without the features that let a file expand or reach other files."""

import re
from xml.etree import ElementTree

from cveval.errors import InputError, brief
from cveval.io.text import decode

Element = ElementTree.Element

_ENCODING = re.compile(rb"""\s*<\?xml[^>]*?encoding\s*=\s*["']([\w.:-]+)["']""")
_DECLARATION = re.compile(r"\A(\s*)<\?xml[^>]*>")
_ENTITIES = re.compile(r"<!ENTITY|<!ATTLIST|<!DOCTYPE\s+[^\s>\[]+\s+(SYSTEM|PUBLIC)")
# Editors declare the narrow encoding and write the wide one.
_SUPERSETS = {"gb2312": "gb18030", "gbk": "gb18030", "shift_jis": "cp932", "euc-kr": "cp949"}


def parse_xml(data: bytes, name: str) -> Element:
    """The root element, with every tag in lower case and without its namespace."""
    text = _DECLARATION.sub(r"\1", _decoded(data, name).rstrip("\x1a"))
    if not text.strip():
        raise InputError(f"{name}: the file is empty. Export it again, or remove it.")
    if "<!" in text and _ENTITIES.search(text):
        raise InputError(
            f"{name}: it declares XML entities or an external DTD, which can exhaust memory or "
            "read other files, and are refused. Remove the <!DOCTYPE ...> part."
        )
    try:
        root = ElementTree.fromstring(text)
    except (ElementTree.ParseError, ValueError) as error:
        raise InputError(
            f"{name}: this is not well-formed XML ({error}). Mend it there, or export it again."
        ) from None
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].lower()
    return root


def _decoded(data: bytes, name: str) -> str:
    declared = _ENCODING.match(data)
    encoding = declared[1].decode().lower() if declared else "utf-8"
    # A declaration that can be read as ASCII is not in UTF-16, whatever it says.
    if encoding.startswith("utf"):
        return decode(data, name)
    try:
        # Converting a file to UTF-8 leaves its old declaration, and other bytes rarely pass as it.
        return data.decode()
    except UnicodeDecodeError:
        pass
    try:
        return data.decode(_SUPERSETS.get(encoding, encoding))
    except (LookupError, ValueError):
        raise InputError(
            f"{name}: it cannot be read in the encoding that it declares, {brief(encoding)}. "
            "Save it as UTF-8."
        ) from None
