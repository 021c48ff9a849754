import shutil

import pytest


@pytest.fixture
def sample(datasets, tmp_path, monkeypatch):
    """A copy of datasets/voc under a name that is not ASCII, as the working folder."""
    folder = shutil.copytree(datasets / "voc", tmp_path / "données 数据")
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Write files into the working folder: `write({"gt/a.txt": "dog 1 2 3 4"})`."""
    monkeypatch.chdir(tmp_path)

    def write_files(files):
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)

    return write_files
