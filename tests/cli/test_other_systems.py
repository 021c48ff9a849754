"""What differs on Windows and macOS. Each test also runs elsewhere, by pretending."""

import errno
import io
import os
import shutil
import subprocess
import sys
from types import SimpleNamespace

import pytest

import cveval
from cveval.cli import destinations, scoring
from cveval.io import paths
from cveval.io.open_file import OpenFile


@pytest.fixture
def table(tmp_path):
    (tmp_path / "a.csv").write_text("id,label\n1,猫\n2,b\n", encoding="utf-8")
    return tmp_path / "a.csv"


def on_windows(monkeypatch, raw):
    stdout = io.TextIOWrapper(raw, encoding="cp1252", newline="\r\n")
    monkeypatch.setattr(scoring, "sys", SimpleNamespace(platform="win32", stdout=stdout))


def test_redirected_output_equals_the_file(cli, table, tmp_path, monkeypatch):
    assert cli("classify", table, table, "--csv", tmp_path / "out.csv").status == 0
    on_windows(monkeypatch, raw := io.BytesIO())
    assert cli("classify", table, table, "--csv", "-").status == 0
    assert raw.getvalue() == (tmp_path / "out.csv").read_bytes()
    assert "猫".encode() in raw.getvalue()


def test_a_closed_pipe_is_no_error(cli, table, monkeypatch):
    class Closed(io.BytesIO):
        def write(self, _):
            raise OSError(errno.EINVAL, "Invalid argument")

    on_windows(monkeypatch, Closed())
    outcome = cli("classify", table, table)
    assert outcome.status == 141
    assert "error" not in outcome.err


def test_outputs_that_differ_only_in_case_are_one_file(cli, table, tmp_path, monkeypatch):
    monkeypatch.setattr(destinations, "sys", SimpleNamespace(platform="darwin"))
    outcome = cli("classify", table, table, "--csv", tmp_path / "out", "--json", tmp_path / "OUT")
    assert outcome.status == 2
    assert "Two outputs would go to one file" in outcome.err


def test_without_pread_a_read_leaves_a_stream_where_it_was(tmp_path, monkeypatch):
    monkeypatch.delattr(os, "pread", raising=False)
    data = bytes(range(251)) * 4000
    (tmp_path / "a").write_bytes(data)
    file = OpenFile(str(tmp_path / "a"))
    with file.stream() as stream:
        start = stream.read(10)
        assert file.read(700_000, 5) == data[700_000:700_005]
        assert start + stream.read() == data


def test_an_archive_is_closed_after_scoring(datasets, tmp_path, monkeypatch):
    monkeypatch.setattr(paths, "sys", SimpleNamespace(platform="win32"))
    streams = []

    def remembered(*arguments):
        streams.append(open(*arguments))  # noqa: SIM115
        return streams[-1]

    monkeypatch.setattr(paths, "open", remembered, raising=False)
    archive = shutil.make_archive(tmp_path / "pred", "zip", datasets / "masks" / "pred")
    cveval.evaluate_masks(datasets / "masks" / "gt", archive)
    assert [stream.closed for stream in streams if stream.name == archive] == [True]


def test_run_passes_wildcards_and_the_status_on(tmp_path):
    (tmp_path / "a.py").write_text("import sys; print(sys.argv[1:]); sys.exit(7)")
    command = [sys.executable, "-m", "cveval", "run", "a.py", "*.py", "~"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (7, "['*.py', '~']\n")
    assert "nothing used cveval" in done.stderr
