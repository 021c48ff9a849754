"""What the test code may import."""

import ast
from pathlib import Path

TESTS = Path(__file__).parent


def imports(folder):
    """Each file below a folder, with each dotted name that it imports."""
    for path in folder.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                above = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                yield from ((path.name, above + alias.name) for alias in node.names)


def test_no_test_module_is_imported():
    found = [(file, name) for file, name in imports(TESTS) if name.startswith("tests.")]
    assert found and [(file, name) for file, name in found if ".test_" in name] == []


def test_the_twins_import_none_of_the_code_that_they_check():
    own = [one for one in imports(TESTS / "reference") if one[1].startswith(("cveval", "tests"))]
    allowed = ("cveval.base.aliases.", "tests.reference.")
    assert own and [(file, name) for file, name in own if not name.startswith(allowed)] == []
