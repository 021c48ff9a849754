"""Joins the page's ES modules into one script, since a page that is one file can import nothing.

The modules keep to two forms: `import { a, b } from "./name.js";`, and `export` before a
declaration of one name.
"""

import re
from importlib.resources import files

_IMPORT = re.compile(r'^import (\{[^}]*\}) from "\./(\w+)\.js";$', re.MULTILINE)
_EXPORT = re.compile(r"^export ((?:const|(?:async )?function) ([\w$]+))", re.MULTILINE)


def asset(path: str) -> str:
    """Read a file of this package."""
    return files("cveval.report").joinpath(path).read_text("utf-8")


def joined(entry: str) -> str:
    """Give an expression that runs a module after those it imports, and has its exports."""
    scopes: dict[str, str] = {}

    def add(name: str) -> None:
        if name in scopes:
            return
        source = asset(f"scripts/{name}.js")
        for _, imported in _IMPORT.findall(source):
            add(imported)
        exports = ", ".join(exported for _, exported in _EXPORT.findall(source))
        body = _EXPORT.sub(r"\1", _IMPORT.sub(r"const \1 = modules.\2;", source))
        scopes[name] = f"modules.{name} = (() => {{\n{body}return {{ {exports} }};\n}})();\n"

    add(entry)
    head = '"use strict";\nconst modules = {};\n'
    return f"(() => {{\n{head}{''.join(scopes.values())}return modules.{entry};\n}})()"
