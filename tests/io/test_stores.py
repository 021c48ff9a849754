"""The same files give the same result, wherever they are."""

import contextlib
import io
import json
import multiprocessing
import pickle
import shlex
import subprocess
import sys
import threading
import zipfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest

import cveval
from cveval import InputError
from cveval.cli.commands import COMMANDS
from cveval.io import paths
from cveval.results.tables import plain
from tests.report.reading import held
from tests.stores import files_of, in_memory, s3_server, stored, tarred, zipped
from tests.task_samples import SAMPLES, Sample, scored

pytestmark = pytest.mark.filterwarnings("ignore::cveval.errors.InputWarning")

# The toy task is no part of the product, and has no files among the data sets.
EVERY = {name: sample for name, sample in SAMPLES.items() if name != "toy"} | {
    "voc": Sample("detect", "voc/Annotations", "voc/results", "--protocol voc12"),
    "dota": Sample("detect", "aerial/labelTxt", "aerial/results", "--iou-type obb"),
    "labelme": Sample("detect", "voc/labelme", "voc/predictions.csv"),
    "tiff": Sample("masks", "landcover/gt.tif", "landcover/pred.tif"),
    "npy": Sample("regress", "regression/depth.npy", "regression/depth_pred.npy"),
}
STORES = {
    "memory": "{memory}/set",
    "s3": "{s3}/set",
    "zip": "{local}/set.zip",
    "tar": "{local}/set.tar",
    "tar.gz": "{local}/set.tar.gz",
    "zip in s3": "{s3}/set.zip",
    "tar.xz in memory": "{memory}/set.tar.xz",
}


@pytest.fixture(scope="module")
def bucket():
    with s3_server() as url:
        yield url


@pytest.fixture
def place(request, tmp_path):
    def fill(form):
        s3 = f"{request.getfixturevalue('bucket')}/{tmp_path.name}" if "{s3}" in form else ""
        return form.format(memory=in_memory(), s3=s3, local=tmp_path)

    return fill


def values(result):
    return plain([result.summary, result.per_class, result.per_image, result.gt_digest])


def score(sample, gt, pred, **running):
    return scored(sample._replace(gt=str(gt)), str(pred), **running)


@pytest.mark.parametrize("name", EVERY)
def test_every_task_reads_every_store(name, datasets, place, monkeypatch):
    monkeypatch.chdir(datasets)
    sample = EVERY[name]
    expected = values(score(sample, sample.gt, sample.pred))
    # A panoptic file has its folder beside it.
    sides = sample.gt, sample.pred
    files = files_of(datasets, {*sides, *(side.removesuffix(".json") for side in sides)})
    for store, form in STORES.items():
        root = stored(files, place(form))
        assert values(score(sample, *(f"{root}/{side}" for side in sides))) == expected, store


@pytest.mark.parametrize("name", EVERY)
def test_every_task_takes_archives_for_folders_and_open_files(
    name, datasets, tmp_path, monkeypatch
):
    monkeypatch.chdir(datasets)
    sample, given = EVERY[name], {}
    expected = values(score(sample, sample.gt, sample.pred))
    with contextlib.ExitStack() as stack:
        for side, path in ("gt", Path(sample.gt)), ("pred", Path(sample.pred)):
            if path.is_file() and path.with_suffix("").is_dir():
                given[side] = stack.enter_context(open(path))  # Its name leads to its folder.
            elif path.is_file():
                given[side] = io.BytesIO(path.read_bytes())
            elif side == "gt":
                given[side] = stored(files_of(path.parent, [path.name]), tmp_path / "gt.zip")
            else:
                given[side] = stored(files_of(path), tmp_path / "pred.tar.bz2")
        names = (one.name for one in COMMANDS[sample.task].params if one.required)
        result = scored(sample, sample.pred, **dict(zip(names, given.values(), strict=True)))
    found = values(result)
    # A lone image is named after its file.
    assert found[:2] == expected[:2] and (found == expected or len(result.per_image) == 1)
    assert len(pickle.dumps(result)) < 1.1 * len(pickle.dumps(scored(sample, sample.pred))) + 999


@pytest.mark.parametrize("form", ["{memory}/set", "{s3}/set", "{local}/set.zip"])
def test_a_yolo_data_set_and_the_files_of_options(form, datasets, place, cli):
    root = stored(files_of(datasets, ["voc/yolo", "voc/predictions.json", "masks"]), place(form))
    for words in (
        "detect {0}/voc/yolo/data.yaml {0}/voc/predictions.json",
        "detect {0}/voc/yolo/labels/val {0}/voc/predictions.json",
        "masks {0}/masks/gt_colour {0}/masks/pred --palette {0}/masks/palette.txt "
        "--class-names {0}/masks/classes.txt --image-set {0}/masks/val.txt",
    ):
        here, there = (cli(*shlex.split(words.format(one))) for one in (datasets, root))
        assert (there.status, there.out) == (0, here.out), there.err


@pytest.mark.parametrize("ending", [".nrrd", ".nhdr", ".mha", ".mhd"])
@pytest.mark.parametrize("compressed", [False, True])
def test_itk_volumes_need_no_local_file(ending, compressed, tmp_path):
    itk = pytest.importorskip("SimpleITK")
    for side, seed in ("gt", 0), ("pred", 1):
        image = itk.GetImageFromArray(np.random.default_rng(seed).integers(0, 3, (4, 5, 6), "u1"))
        image.SetSpacing((1, 2, 3))
        (tmp_path / side).mkdir()
        itk.WriteImage(image, tmp_path / side / f"a{ending}", compressed)
    root = stored(files_of(tmp_path), tmp_path / "set.zip")
    here, there = (
        cveval.evaluate_masks(f"{one}/gt", f"{one}/pred", surface=True) for one in (tmp_path, root)
    )
    assert values(here) == values(there)


def test_chained_urls_and_the_paths_of_zipfile(datasets, tmp_path):
    files = files_of(datasets / "masks", ["gt", "pred"])
    local, remote = stored(files, tmp_path / "a.zip"), stored(files, f"{in_memory()}/a.tar")
    expected = values(cveval.evaluate_masks(datasets / "masks/gt", datasets / "masks/pred"))
    with zipfile.ZipFile(local) as archive:
        found = cveval.evaluate_masks(zipfile.Path(archive, "gt/"), f"tar://pred::{remote}")
    assert values(found) == expected


def test_open_files_in_lists_options_evaluators_and_workers(datasets):
    gt, pred = (sorted((datasets / "masks" / side).iterdir())[:3] for side in ("gt", "pred"))
    names = datasets / "masks/classes.txt"
    expected = plain(cveval.evaluate_masks(gt, pred, class_names=names).per_class)
    gt, pred = ([io.BytesIO(path.read_bytes()) for path in side] for side in (gt, pred))
    names = io.StringIO(names.read_text())
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        result = cveval.evaluate_masks(gt, pred, class_names=names, executor=pool)
    evaluator = cveval.Evaluator("masks", class_names=names)
    for one, other in zip(gt, pred, strict=True):
        evaluator.update(gt=one, pred=other)
    assert plain(result.per_class) == plain(evaluator.compute().per_class) == expected
    assert not gt[0].closed and gt[0].tell() == 0
    gt[0].close()
    with pytest.raises(InputError, match=r"<gt 0>: .*closed file"):
        cveval.evaluate_masks(gt, pred)


def test_nameless_files_are_different_sequences(datasets):
    evaluator, tracks = cveval.Evaluator("track"), datasets / "tracks"
    for pred in sorted((tracks / "pred").iterdir()):
        gt = tracks / "gt" / pred.stem / "gt/gt.txt"
        evaluator.update(gt=io.BytesIO(gt.read_bytes()), pred=io.BytesIO(pred.read_bytes()))
    expected = cveval.evaluate_tracking(tracks / "gt", tracks / "pred")
    assert evaluator.compute().summary["HOTA"] == pytest.approx(expected.summary["HOTA"])


def test_a_report_shows_the_images_of_a_store(datasets, tmp_path):
    root = stored(files_of(datasets / "masks", ["gt", "pred"]), f"{in_memory()}/a.zip")
    result = cveval.evaluate_masks(f"{root}/gt", f"{root}/pred")
    cveval.write_report(result, url := f"{in_memory()}/a.html")
    local = cveval.evaluate_masks(datasets / "masks/gt", datasets / "masks/pred")
    cveval.write_report(local, tmp_path / "a.html")
    (tmp_path / "stored.html").write_bytes(paths.read_start(url, None))
    assert held(tmp_path / "stored.html")["pictures"] == held(tmp_path / "a.html")["pictures"] != []


def test_a_file_of_fsspec_before_and_after_it_is_opened():
    fsspec, root = pytest.importorskip("fsspec"), stored({"a": b"1\n2\n"}, in_memory())
    with fsspec.open(f"{root}/a") as opened:
        assert cveval.evaluate_regression(opened, [1, 4]).summary["MAE"] == 1
    assert cveval.evaluate_regression(fsspec.open(f"{root}/a"), [1, 4]).summary["MAE"] == 1


def test_two_open_files_of_one_name_are_two_files():
    gt, pred = io.StringIO("id,a,b\nx,1,2\ny,3,5\n"), io.StringIO("id,a,b\nx,2,3\ny,4,6\n")
    gt.name = pred.name = "values.csv"
    assert cveval.evaluate_regression(gt, pred).summary["MAE"] == 1


@pytest.mark.parametrize("form", ["{memory}/out", "{s3}/out"])
def test_outputs_may_be_remote(form, datasets, place, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    out, sides = place(form), (datasets / "masks/gt", datasets / "masks/pred")
    flags = f"--json {out}/a.json --save {out}/a.npz --tables {out}/t --markdown {out}/a.md"
    for _ in range(2):
        outcome = cli("masks", *sides, *flags.split())
        assert outcome.status == 0, outcome.err
    assert cli("show", f"{out}/a.npz").out == outcome.out
    assert cli("compare", f"{out}/a.npz", f"{out}/a.npz", "--resamples", 40).status == 0
    expected = cveval.evaluate_masks(*sides).summary
    saved = io.BytesIO(paths.read_start(f"{out}/a.npz", None))
    for one in f"{out}/a.json", f"{out}/a.npz", saved:
        assert cveval.load_result(one).summary == expected
    assert paths.read_start(f"{out}/t/images.csv", 5) == b"image"
    evaluator = cveval.Evaluator("masks")
    evaluator.update(gt=sides[0], pred=sides[1])
    evaluator.save(f"{out}/state.npz")
    assert cveval.Evaluator.load(f"{out}/state.npz").compute().summary == expected
    assert not list(tmp_path.iterdir())


def test_an_output_replaces_no_remote_input_and_no_archive(datasets, tmp_path, cli):
    files = files_of(datasets / "tracks")
    root, archive = stored(files, in_memory()), stored(files, tmp_path / "a.zip")
    member = next(name for name in files if name.startswith("pred"))
    for home, output, cause in (
        (root, f"{root}/{member}", "in the input folder"),
        (archive, archive, "an input too"),
        (archive, f"{archive}/a.json", "into an archive"),
    ):
        outcome = cli("track", f"{home}/gt", f"{home}/pred", "--json", output)
        assert outcome.status == 2 and cause in outcome.err
    outcome = cli("track", f"{root}/gt", f"{root}/{member}", "--json", f"{root}/{member}")
    assert "an input too" in outcome.err


def test_what_a_store_lacks_is_named(bucket, datasets, cli):
    gt = datasets / "coco/gt.json"
    for pred in f"{bucket}/no.json", f"{bucket}-no/a.json", f"{in_memory()}/no.zip/a.json":
        outcome = cli("detect", gt, pred)
        assert outcome.status == 2 and f"error: {pred}: No such file" in outcome.err
    assert "odd://a: fsspec cannot open this" in cli("detect", gt, "odd://a").err
    outcome = cli("detect", gt, datasets / "coco/pred.json", "--json", f"{bucket}-no/a.json")
    assert outcome.status == 2 and f"{bucket}-no/a.json: " in outcome.err


@pytest.mark.parametrize("name", ["semantic", "track", "voc", "dota", "labelme"])
def test_remote_files_are_read_side_by_side_and_a_failed_one_is_named(name, datasets, monkeypatch):
    sample = EVERY[name]
    root = stored(files_of(datasets, [sample.gt, sample.pred]), in_memory())
    system = type(pytest.importorskip("fsspec").filesystem("memory"))
    read, failed = system.cat_file, []

    def cat_file(self, path, *values, **options):
        # The first file that another thread than the caller's reads fails.
        if threading.current_thread() is not threading.main_thread() and not failed:
            failed.append(path)
            raise ConnectionResetError("the peer went away")
        return read(self, path, *values, **options)

    monkeypatch.setattr(system, "cat_file", cat_file)
    start = threading.Thread.start

    def start_and_wait(thread):
        start(thread)
        thread.join()

    monkeypatch.setattr(threading.Thread, "start", start_and_wait)
    with pytest.raises(InputError, match="the peer went away") as error:
        score(sample, f"{root}/{sample.gt}", f"{root}/{sample.pred}", threads=1)
    assert failed[0].lstrip("/") in str(error.value)


@pytest.mark.parametrize("form", ["{s3}/p", "{s3}/p.zip", "{local}/p.zip"])
def test_a_second_run_sees_files_that_changed(form, datasets, place):
    gt, pred = datasets / "masks/gt", place(form)
    files = files_of(datasets / "masks/pred")
    stored(dict(list(files.items())[:2]), pred)
    assert len(cveval.evaluate_masks(gt, pred, missing="skip").per_image) == 2
    stored(files_of(gt), pred)
    assert cveval.evaluate_masks(gt, pred).summary["mIoU"] == 1


def test_a_large_remote_file_is_read_in_blocks(bucket, datasets, monkeypatch):
    monkeypatch.setattr(paths, "_FETCHED_WHOLE", 0)
    files = files_of(datasets / "landcover")
    roots = (
        datasets / "landcover",
        stored(files, f"{bucket}/big"),
        stored(files, f"{bucket}/big.zip"),
    )
    results = [values(cveval.evaluate_masks(f"{r}/gt.tif", f"{r}/pred.tif")) for r in roots]
    assert results[0] == results[1] == results[2]


def test_a_web_server_that_ignores_ranges(datasets):
    pytest.importorskip("aiohttp")
    handler = partial(SimpleHTTPRequestHandler, directory=datasets / "coco")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        urls = [f"http://127.0.0.1:{server.server_port}/{side}.json?v=1" for side in ("gt", "pred")]
        try:
            result, part = cveval.evaluate_detections(*urls), paths.read_range(urls[0], 5, 9)
        finally:
            server.shutdown()
    gt, pred = datasets / "coco/gt.json", datasets / "coco/pred.json"
    assert values(result) == values(cveval.evaluate_detections(gt, pred))
    assert part == gt.read_bytes()[5:9]


def test_what_is_no_folder_says_so(tmp_path):
    inner = zipped({"a.png": b""})
    outer = stored({"in.zip": inner, "b.txt": b""}, tmp_path / "out.zip")
    with pytest.raises(InputError, match="an archive within an archive"):
        cveval.evaluate_masks(f"{outer}/in.zip/a.png", [[0]])


def test_an_empty_remote_file_and_the_marker_of_a_folder(bucket):
    root = stored({"a.txt": b""}, f"{bucket}/marked")
    system = pytest.importorskip("fsspec").filesystem("s3")
    system.call_s3("put_object", Bucket=bucket.removeprefix("s3://"), Key="marked/")
    assert paths.is_folder(root) and [entry.name for entry in paths.list_folder(root)] == ["a.txt"]
    assert paths.read_start(f"{root}/a.txt", 9) == b""


def test_archives_as_their_tools_write_them(tmp_path):
    mac = {"gt/é.txt": b"1", "__MACOSX/gt/._é.txt": b"", ".DS_Store": b""}
    flagged = bytearray(zipped(mac))
    for start in b"PK\1\2", b"PK\3\4":
        flagged[flagged.index(start) + (9 if start == b"PK\1\2" else 7)] = 0
    for name, content in {
        "mac.zip": bytes(flagged),
        "windows.ZIP": zipped({"gt\\é.txt": b"1"}),
        "escape.zip": zipped({"../../gt/é.txt": b"1"}),
        "link.tgz": tarred({"gt/.real": b"1", "gt/é.txt": ".real"}, "gz"),
    }.items():
        (tmp_path / name).write_bytes(content)
        folder = paths.without_wrapper(str(tmp_path / name))
        assert paths.read_start(f"{folder}/é.txt", None) == b"1", name
    (tmp_path / "folder.zip").mkdir()
    assert paths.is_local(tmp_path / "folder.zip") and paths.is_folder(tmp_path / "folder.zip")


FILES = {"a.txt": b"1" * 512, "b.txt": b"2" * 512}


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.zip", zipped(FILES)[:-30], "cannot be read"),
        ("a.zip", b"", "cannot be read"),
        ("a.tar", tarred(FILES)[:1024], "cut short"),
        ("a.tar", tarred(FILES).replace(b"b.txt", b"c.txt"), "cut short"),
        ("a.tar", tarred(FILES) * 2, "after its end"),
        ("a.tar.gz", tarred(FILES, "gz")[:-9], "cannot be read"),
        ("a.tar", tarred({"a.txt": "../b.txt"}), "leads to no file in the archive"),
        ("a.tar", tarred({"a.txt": "a.txt"}), "leads to no file in the archive"),
    ],
)
def test_a_damaged_archive_is_refused(name, content, cause, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=f"{name}: .*{cause}"):
        cveval.evaluate_masks(tmp_path / name, tmp_path / name)


def test_a_damaged_member_is_named(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("a.csv", "1\n2\n3\n4\n5\n6\n")
    (tmp_path / "a.zip").write_bytes((tmp_path / "a.zip").read_bytes().replace(b"5\n6", b"5\n7"))
    with pytest.raises(InputError, match=r"a\.zip.a\.csv: .*CRC"):
        cveval.evaluate_regression(tmp_path / "a.zip/a.csv", range(6))


@pytest.mark.parametrize("name", ["a.zip", "a.tar.gz"])
@pytest.mark.parametrize("limit", ["CVEVAL_MAX_ARCHIVE_EXPANSION", "CVEVAL_MAX_DECOMPRESSED_BYTES"])
def test_an_archive_expands_within_limits(name, limit, tmp_path, monkeypatch):
    monkeypatch.setattr("cveval.io.archives._ALWAYS_ALLOWED", 0)
    monkeypatch.setenv(limit, "50")
    archive = stored({"a.json": b" " * 100_000}, tmp_path / name)
    with pytest.raises(InputError, match=limit):
        paths.read_start(f"{archive}/a.json", None)


def test_a_file_leads_to_no_other_store(datasets, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    elsewhere = stored(files_of(datasets / "voc/yolo"), in_memory())
    (tmp_path / "data.yaml").write_text(f"path: {elsewhere}\nval: images/val\nnames: [a]\n")
    with pytest.raises(InputError, match="its split 'images/val' is not in"):
        cveval.evaluate_detections("data.yaml", [])


def test_a_plain_run_imports_no_store_and_an_archive_needs_no_extra(datasets, tmp_path):
    archive = stored(files_of(datasets / "masks/pred"), tmp_path / "pred.zip")
    code = """
import json, sys, cveval
for pred in sys.argv[2:]:
    cveval.evaluate_masks(sys.argv[1], pred)
    print(json.dumps([m for m in ("fsspec", "zarr", "cveval.io.archives") if m in sys.modules]))
"""
    sides = datasets / "masks/gt", datasets / "masks/pred", archive
    out = subprocess.run([sys.executable, "-c", code, *sides], capture_output=True, check=True)
    assert list(map(json.loads, out.stdout.splitlines())) == [[], ["cveval.io.archives"]]
