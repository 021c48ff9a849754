"""Copies a folder to each kind of store. The S3 server runs in this process, on localhost."""

import contextlib
import io
import logging
import os
import tarfile
import uuid
import zipfile

import pytest


@contextlib.contextmanager
def s3_server():
    """The URL of an empty bucket. No key is real, and nothing asks any other address."""
    fsspec, s3fs = pytest.importorskip("fsspec"), pytest.importorskip("s3fs")
    server = pytest.importorskip("moto.server").ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith("AWS_") or name.lower().endswith("_proxy"):
                patch.delenv(name)
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("AWS_ACCESS_KEY_ID", "made-up")
        patch.setenv("AWS_SECRET_ACCESS_KEY", "made-up")
        patch.setenv("AWS_DEFAULT_REGION", "us-east-1")
        patch.setenv("AWS_CONFIG_FILE", os.devnull)
        patch.setenv("AWS_SHARED_CREDENTIALS_FILE", os.devnull)
        server.start()
        endpoint = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
        patch.setenv("AWS_ENDPOINT_URL", endpoint)
        patch.setitem(fsspec.config.conf, "s3", {"endpoint_url": endpoint})
        bucket = f"s3://b{uuid.uuid4().hex}"
        try:
            fsspec.filesystem("s3").mkdir(bucket)
            yield bucket
        finally:
            s3fs.S3FileSystem.clear_instance_cache()
            server.stop()


def files_of(folder, names=("",)):
    """The content of the files that these names lead to, by their paths below the folder."""
    paths = [path for name in names for path in (folder / name, *(folder / name).rglob("*"))]
    return {p.relative_to(folder).as_posix(): p.read_bytes() for p in paths if p.is_file()}


def zipped(files):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return stream.getvalue()


def tarred(files, codec=""):
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode=f"w:{codec}") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(f"./{name}")
            if isinstance(content, str):
                member.type, member.linkname, content = tarfile.SYMTYPE, content, b""
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return stream.getvalue()


def stored(files, path):
    """Put files in a folder or an archive, local or remote, and give its path."""
    fsspec, path = pytest.importorskip("fsspec"), str(path)
    if path.endswith(".zip"):
        files = {path: zipped(files)}
    elif ".tar" in os.path.basename(path):
        files = {path: tarred(files, path.rpartition(".tar")[2].lstrip("."))}
    else:
        files = {f"{path}/{name}": content for name, content in files.items()}
    options = {} if "://" in path else {"auto_mkdir": True}
    fsspec.core.url_to_fs(path, **options)[0].pipe(files)
    return path


def in_memory():
    return f"memory://{uuid.uuid4().hex}"
