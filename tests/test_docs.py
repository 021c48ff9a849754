"""Every example in the manual runs, and every link leads somewhere.

A comment on the line before a block changes how it is run: `<!-- not run: reason -->`, or
`<!-- exit: 1 -->` for a command that is meant to fail. A block after `<!-- output -->` holds lines
that the examples of its page must really print.
"""

import os
import re
import shutil
import subprocess
import sys
import sysconfig

import pytest

import cveval
from tests.manual import BLOCK, ROOT

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def examples(page):
    """The language, code and exit status of each block that is to be run."""
    for remark, language, code in BLOCK.findall(page.read_text(encoding="utf-8")):
        if language in ("python", "sh") and not remark.startswith("not run: "):
            yield language, code, int(remark.removeprefix("exit: ") or 0)


@each_page
def test_examples_run(page, tmp_path):
    shutil.copytree(ROOT / "datasets", tmp_path / "datasets")
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])

    printed = {"", "..."}

    def run(command, status):
        environment = os.environ | {"PATH": path}
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True)
        output = done.stderr.decode(errors="replace")
        assert done.returncode == status, f"{command[-1]}\n{output}"
        assert "Traceback" not in output
        printed.update(line.rstrip() for line in done.stdout.decode().splitlines())

    program = []
    for language, code, status in examples(page):
        if language == "sh":
            run(["bash", "-euo", "pipefail", "-c", code], status)
        else:
            program.append(code)
    if program:
        (tmp_path / "example.py").write_text("\n".join(program), encoding="utf-8")
        run([sys.executable, "example.py"], 0)
    for remark, _, lines in BLOCK.findall(page.read_text(encoding="utf-8")):
        assert remark != "output" or set(lines.splitlines()) <= printed


def test_examples_are_found():
    languages = [language for page in PAGES for language, _, _ in examples(page)]
    assert languages.count("sh") > 10
    assert languages.count("python") > 10


def prose(page):
    return BLOCK.sub("", page.read_text(encoding="utf-8"))


def anchors(page):
    headings = re.findall(r"^#+ (.*)$", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page)):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    unlisted = [page.name for page in ROOT.glob("docs/*.md") if f"docs/{page.name}" not in readme]
    assert unlisted == []


def test_the_api_reference_has_every_public_name():
    listed = re.findall(r"^::: cveval\.(\w+)$", prose(ROOT / "docs/api.md"), re.MULTILINE)
    assert sorted(listed) == sorted(cveval.__all__)
