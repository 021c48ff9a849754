"""Nothing that people pass on holds the password or the signature of a URL."""

import base64
import io
import json
import pickle
import shlex
import threading
import traceback
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

import cveval
from cveval.base.urls import marked, without_marked
from cveval.errors import brief, without_secrets
from tests.report.reading import held
from tests.stores import files_of, in_memory, stored
from tests.task_samples import SAMPLES, Sample, scored

pytestmark = pytest.mark.filterwarnings("ignore::cveval.errors.InputWarning")

SECRET = "hunter2"
QUERY = f"sig=a%20{SECRET}/{SECRET}.x"
EVERY = {name: sample for name, sample in SAMPLES.items() if name != "toy"} | {
    "yolo": Sample("detect", "voc/yolo/data.yaml", "voc/predictions.json"),
    "voc": Sample("detect", "voc/Annotations", "voc/results", "--protocol voc12"),
    "tiff": Sample("masks", "landcover/gt.tif", "landcover/pred.tif"),
    "generation": Sample("generation", "features/real.npy", "features/fake.npy"),
}


class Guarded(SimpleHTTPRequestHandler):
    """Serves only those who give both the password and a signature."""

    def send_head(self):
        login = "Basic " + base64.b64encode(f"me:{SECRET}".encode()).decode()
        if self.headers["Authorization"] != login or f"?{QUERY}" not in self.path:
            return self.send_error(403)
        self.path = self.path.rpartition("&file=")[2]
        return super().send_head()

    def log_message(self, *_):
        pass


@pytest.fixture
def web(tmp_path):
    """Gives the URL of a file in `tmp_path`."""
    pytest.importorskip("aiohttp")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Guarded, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield lambda name: f"http://me:{SECRET}@127.0.0.1:{server.server_port}/{name}?{QUERY}"
        server.shutdown()


def behind_a_password():
    return in_memory().replace("://", f"://me:{SECRET}@")


def files_for(sample, datasets):
    return files_of(datasets, {side.split("/")[0] for side in (sample.gt, sample.pred)})


def assert_clean(*outputs):
    for output in outputs:
        data = output if isinstance(output, bytes) else str(output).encode()
        if zipfile.is_zipfile(io.BytesIO(data)):  # A pickle ends in one too.
            with zipfile.ZipFile(io.BytesIO(data)) as archive:
                data += b"".join(map(archive.read, archive.namelist()))
        at = data.find(SECRET.encode())
        assert at < 0, data[max(0, at - 150) : at + 80]


@pytest.mark.parametrize("name", EVERY)
def test_no_output_of_a_command(name, datasets, tmp_path, web, cli, monkeypatch):
    sample, out = EVERY[name], tmp_path / "out"
    stored(files_for(sample, datasets), tmp_path / "set.zip")
    out.mkdir()
    monkeypatch.chdir(out)
    flags = f"{sample.flags} --save a.npz --json a.json --csv a.csv --markdown a.md --tables t"
    flags += " --report a.html --report-images 1" + " --nnunet-summary n.json" * (name == "nnunet")
    sides = (web(f"set.zip/{side}") for side in (sample.gt, sample.pred))
    outcome = cli(sample.task, *sides, *shlex.split(flags))
    here = cli(sample.task, datasets / sample.gt, datasets / sample.pred, *sample.flags.split())
    assert (outcome.status, outcome.out) == (0, here.out), outcome.err
    assert "is not drawn" not in outcome.err
    explorer = "" if name == "generation" else held(out / "a.html")
    assert_clean(outcome, explorer, *files_of(out).values())


@pytest.mark.parametrize("name", [name for name in EVERY if name != "generation"])
def test_no_pickle_state_or_error(name, datasets, tmp_path):
    sample, files = EVERY[name], files_for(EVERY[name], datasets)
    root = stored(files, behind_a_password())
    gt, pred = f"{root}/{sample.gt}", f"{root}/{sample.pred}"
    result = scored(sample._replace(gt=gt), pred)
    assert_clean(pickle.dumps(result), result._repr_html_())
    if name not in ("yolo", "voc"):
        is_detection = sample.task == "detect"
        evaluator = cveval.Evaluator(sample.task, **{"gt": gt} if is_detection else sample.options)
        if not is_detection:
            evaluator.update(gt=gt, pred=pred)
            assert_clean(evaluator.compute().to_dict(), evaluator._images_state().header)
        evaluator.save(tmp_path / "state.npz")
        assert_clean(pickle.dumps(evaluator), (tmp_path / "state.npz").read_bytes())
        evaluator.merge(cveval.Evaluator.load(tmp_path / "state.npz"))
    stored({key: b"\x89\0,{" for key in files if key.startswith(sample.pred)}, root)
    for bad in pred, f"{root}/absent":
        with pytest.raises(cveval.InputError, match=r"memory://\*\*\*@") as error:
            scored(sample._replace(gt=gt), bad)
        assert_clean(repr(error.value), traceback.format_exception(error.value))


def test_no_warning_or_comparison(datasets, tmp_path, web, cli, monkeypatch):
    results = json.loads((datasets / "coco/pred.json").read_text())
    results[0]["category_id"] = 999
    (tmp_path / "pred.json").write_text(json.dumps(results))
    gt, pred = datasets / "coco/gt.json", web("pred.json")
    with pytest.warns(cveval.InputWarning) as said:
        result = cveval.evaluate_detections(gt, pred)
    assert "***@127.0.0.1" in str(said[0].message) and str(said[0].message) in result.warnings
    (out := tmp_path / "out").mkdir()
    monkeypatch.chdir(out)
    flags = "--save {0}.npz --json {0}.json --markdown {0}.md --tables {0} --report {0}.html"
    flags += " --report-images 0"
    for words in ["compare", gt, pred, pred, pred, "--resamples", 40], ["explain", gt, pred]:
        outcome = cli(*words, *flags.format(words[0]).split())
        assert outcome.status == 0 and "not scored" in outcome.err
        assert_clean(outcome, *files_of(out).values())


def test_no_file_of_an_option(datasets, tmp_path, web, cli, monkeypatch):
    names = sorted(path.stem for path in (datasets / "masks/gt").iterdir())
    groups = "image,group\n" + "".join(f"{name},{at % 5}\n" for at, name in enumerate(names))
    (tmp_path / "groups.csv").write_text(groups)
    stored(files_of(datasets / "masks"), tmp_path / "set.zip")
    (out := tmp_path / "out").mkdir()
    monkeypatch.chdir(out)
    words = "masks {0}gt_colour{1} {0}pred{1} --palette {0}palette.txt{1} --images {0}gt_colour{1} "
    words += "--class-names {0}classes.txt{1} --by {2} --resample-by {2} --report-images 1 "
    words += "--interval --resamples 40 --save a.npz --json a.json --markdown a.md --report a.html"
    outcome = cli(*words.format(*web("set.zip/|").split("|"), web("groups.csv")).split())
    assert outcome.status == 0, outcome.err
    assert_clean(outcome, *files_of(out).values())


def test_no_failure_of_a_command(datasets, web, cli):
    gt, pred, url = datasets / "coco/gt.json", datasets / "coco/pred.json", web("a b.json")
    for words in (
        ["detect", gt, url],
        ["detect", gt, url.replace("sig=", "stale=")],
        ["detect", gt, url.replace("http", "odd")],
        ["detect", gt, pred, "--json", url],
        ["detect", gt, pred, "--by", url.replace(".json", ".csv")],
        ["detect", gt, pred, "--threads", url],
        ["masks", gt, pred, url],
        ["compare", url, url],
        ["show", url],
    ):
        outcome = cli(*words)
        assert outcome.status == 2
        assert_clean(outcome)
    with pytest.raises(OSError, match=r"a b\.json") as error:
        cveval.evaluate_masks([[0]], [[0]]).save(url)
    assert_clean(repr(error.value), traceback.format_exception(error.value))


def test_only_a_live_result_has_the_pictures(datasets, tmp_path, web):
    files = files_of(datasets / "masks", ["gt"])
    stored(files, tmp_path)
    names = sorted(name[3:] for name in files if name.startswith("gt/"))[:2]
    gt, pred = ([web(f"gt/{name}") for name in names] for _ in range(2))
    result, page = cveval.evaluate_masks(gt, pred), tmp_path / "a.html"
    assert list(result.per_image) == [name[:-4] for name in names]
    copy = pickle.loads(pickle.dumps(result))
    cveval.write_report(result, page)
    assert {picture["unit"] for picture in held(page)["pictures"]} == {0, 1}
    with pytest.warns(cveval.InputWarning, match="is not drawn: .*left out when it was saved"):
        cveval.write_report(copy, page)
    assert not held(page)["pictures"] and "could not be drawn" in page.read_text("utf-8")


def test_files_that_only_their_queries_tell_apart_are_different_units(tmp_path, web):
    stored(dict.fromkeys("ab", b"1,1,0,0,9,9,1,1,1\n"), tmp_path)
    evaluator = cveval.Evaluator("track")
    for name in "aba":
        evaluator.update(gt=f"{web('get.txt')}&file=/{name}", pred=tmp_path / name)
    assert len(evaluator.compute().per_image) == 2
    assert_clean(evaluator.compute().per_image, pickle.dumps(evaluator))


def test_ids_that_are_urls_are_saved_as_they_are():
    ids, evaluator = [f"https://{at}@host/a?id={at}" for at in range(2)], cveval.Evaluator("masks")
    evaluator.update(gt=[[[0]], [[1]]], pred=[[[0]], [[0]]], image_ids=ids)
    result = pickle.loads(pickle.dumps(evaluator)).compute()
    assert list(pickle.loads(pickle.dumps(result)).per_image) == ids


def test_a_sequence_that_a_url_names_goes_on_after_it_was_saved():
    name, evaluator = "rtsp://me:mine@camera/1", cveval.Evaluator("track")
    boxes = {"boxes": [[0, 0, 9, 9]], "ids": [1]}
    for frame in 1, 2:
        evaluator.update(gt=boxes, pred=boxes, frame=frame, sequence=name)
        evaluator = pickle.loads(pickle.dumps(evaluator))
    assert list(evaluator.compute().per_image) == [name]


def test_a_chained_url_and_a_list_that_starts_with_a_local_file(datasets, tmp_path, web):
    first = min((datasets / "masks/gt").iterdir())
    stored({"gt/a.png": first.read_bytes()}, tmp_path / "set.zip")
    gt = [first, f"zip://gt/a.png::{web('set.zip')}"]
    result = cveval.evaluate_masks(gt, gt)
    assert list(result.per_image) == [first.stem, "a"]
    assert_clean(pickle.dumps(result))


def test_an_evaluator_merges_with_its_saved_self():
    evaluator = cveval.Evaluator("panoptic", gt_folder=behind_a_password())
    assert_clean(pickle.dumps(evaluator))
    evaluator.merge(pickle.loads(pickle.dumps(evaluator)))


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("https://token@host/a.json", "https://***@host/a.json"),
        ("sftp://me@work:p@ss@host/a@2.json", "sftp://***@host/a@2.json"),
        ("ftp://me:two words@host/a", "ftp://***@host/a"),
        ("s3://key:sla/sh@bucket/a@2.json", "s3://***@bucket/a@2.json"),
        ("zip://gt::https://me:pass@host/a.zip", "zip://gt::https://***@host/a.zip"),
        ("https://host/a b.json?sig=1:2&t=a.b", "https://host/a b.json?***"),
        ("(url='https://host/a?token')", "(url='https://host/a?***')"),
        ("abfs://container@account/a.json", None),
        ("https://host:80/a@2.json", None),
        ("https://[::1]:80/a@2.json", None),
        ("file://C:/a@2.json", None),
        ("s3://bucket/what?/a.json", None),
    ],
)
def test_each_form_of_a_secret(url, shown):
    text = f"{shown or url}: is it odd? It is."
    assert without_secrets(f"{url}: is it odd? It is.") == text == without_secrets(text)
    assert (marked(url) == url) == (not shown or url.startswith("("))
    assert without_marked(marked(url)) == without_secrets(marked(url)) or url.startswith("(")


def test_a_password_is_hidden_before_its_url_is_cut():
    assert brief(f"https://me:{SECRET * 20}@host/a") == "'https://***@host/a'"
