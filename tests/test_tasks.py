"""Every task, and a toy one, through every shared feature."""

import csv
import json
import pickle
import shlex
import shutil
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

import cveval
from cveval.results.tables import plain
from cveval.running.tasks import TASKS
from tests import toy_task
from tests.stored.holds import assert_holds
from tests.streams import quietly
from tests.task_samples import SAMPLES, Sample, scored

pytestmark = pytest.mark.filterwarnings("ignore::cveval.errors.InputWarning")
STORED = Path(__file__).parent / "stored" / "saved"


class Case(NamedTuple):
    name: str
    sample: Sample
    folder: Path
    # Of `pred`, and of `other`.
    result: object
    rival: object
    groups: dict


@pytest.fixture(scope="module", params=SAMPLES)
def case(request, datasets, tmp_path_factory):
    folder, sample = tmp_path_factory.mktemp(request.param), SAMPLES[request.param]
    (folder / "gt.txt").write_text("stop go Stop exit " * 10)
    (folder / "pred.txt").write_text("stop no stop exit go go stop edit " * 5)
    header, *rows = (datasets / "classification/scores.csv").read_text().splitlines()
    reversed_rows = (",".join([row.split(",")[0], *row.split(",")[:0:-1]]) for row in rows)
    (folder / "even.csv").write_text("\n".join([header, *reversed_rows]))
    paths = (sample.gt, sample.pred, sample.other or sample.gt)
    # Relative paths, since a stored sample holds them.
    shutil.copytree(datasets, folder, dirs_exist_ok=True)
    gt, pred, other = paths
    sample = sample._replace(gt=gt, pred=pred, other=other)
    with toy_task.registered(), pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        result, rival = (quietly(partial(scored, sample, one)) for one in (pred, other))
        groups = {name: "ab"[at % 2] for at, name in enumerate(result.per_image)}
        with open(folder / "groups.csv", "w", newline="") as stream:
            csv.writer(stream).writerows([("image", "group"), *groups.items()])
        yield Case(request.param, sample, folder, result, rival, groups)


def everything(result):
    """All that a result shows, as plain values."""
    tables = {name: result.table(name) for name in result._table_makers()}
    return plain([result.to_dict(), tables, str(result), result.to_markdown(), result.gt_digest])


def analysed(result, groups):
    slices = {name: one.to_dict() for name, one in cveval.slices(result, groups).items()}
    return slices, cveval.bootstrap(result, resamples=40).to_dict()


def test_every_task_has_a_sample():
    assert {sample.task for sample in SAMPLES.values()} >= {
        name for name in TASKS if TASKS[name].is_paired
    }


def test_it_states_its_metrics(case):
    result = case.result
    assert result.metrics[result.headline].better and result.metrics.keys() == result.summary.keys()
    for row in result.summary, *result.per_class.values():
        for key, value in row.items():
            least, most = result._metric(key).bounds
            assert not (value < least or value > most), key


def test_the_digest_is_of_the_ground_truth_alone(case):
    assert case.result.gt_digest == case.rival.gt_digest
    assert case.result._gt_digests().all()
    assert len({one.gt_digest for one in cveval.slices(case.result, case.groups).values()}) == 2


def test_threads_and_workers_change_nothing_and_report_progress(case):
    with ThreadPoolExecutor(2) as pool:
        for running in {"threads": 1}, {"threads": 3}, {"executor": pool}:
            calls = []
            result = scored(
                case.sample, case.sample.pred, progress=lambda *c, to=calls: to.append(c), **running
            )
            assert result.to_dict() == case.result.to_dict()
            assert calls == sorted(calls) and calls[-1][0] == calls[-1][1]


def test_a_slice_of_everything_is_the_result(case):
    whole = cveval.slices(case.result, dict.fromkeys(case.groups, "all"))["all"]
    assert whole.summary == pytest.approx(case.result.summary, rel=1e-12, nan_ok=True)
    assert whole.per_class.keys() == case.result.per_class.keys()


def test_its_units_have_a_table_and_a_ranking(case):
    table = case.result.table(case.result._unit() + "s")
    assert len(next(iter(table.values()))) == len(case.groups) > 1
    assert {name for name, _ in case.result.worst_images(2)} <= case.groups.keys()


def test_the_flags_of_its_command(case, cli):
    sample, folder = case.sample, case.folder
    flags = f"--by {folder}/groups.csv --interval --resamples 40 --per-class --tables {folder}/t"
    flags += f" --save {folder}/a.npz --markdown {folder}/a.md --csv {folder}/a.csv"
    flags += f" --json {folder}/a.json --report {folder}/a.html {sample.flags}"
    gate = "--fail-over", f"{case.result.headline}=-1"
    outcome = cli(sample.task, sample.gt, sample.pred, *shlex.split(flags), *gate)
    assert outcome.status == 1 and "failed: " in outcome.err, outcome.err
    assert ("are rough" in outcome.err) or len(case.groups) >= 60
    stored = json.loads((folder / "a.json").read_text())
    low, high = stored["intervals"]["summary"][case.result.headline]
    assert low <= stored["summary"][case.result.headline] <= high and low < high
    assert list(stored["slices"]) == ["a", "b"] and (folder / "t/slices.csv").exists()
    assert "Failed gates" in (folder / "a.md").read_text()
    assert "by slice" in (folder / "a.html").read_text("utf-8")
    assert cli("show", folder / "a.npz", "--per-class").out == outcome.out
    assert cveval.load_result(folder / "a.json").to_dict() == stored


def test_compare_from_files_and_from_saved_results(case, cli):
    sample, saved = case.sample, [case.folder / "old.npz", case.folder / "new.npz"]
    case.rival.save(saved[0])
    case.result.save(saved[1])
    key = case.result.headline
    flags = "--resamples", 40, "--by", case.folder / "groups.csv", "--max-drop", f"{key}=0"
    files = sample.gt, sample.other, sample.pred, "--task", sample.task, *shlex.split(sample.flags)
    direct, stored = (cli("compare", *words, *flags, "--json", "-") for words in (files, saved))
    change = case.result.summary[key] - case.rival.summary[key]
    assert direct.status == stored.status == (case.result.metrics[key].sign * change < 0), (
        direct.err
    )
    assert direct.json | {"models": 0} == stored.json | {"models": 0}
    assert direct.json["summary"][key] == change != 0 and "stored without" not in direct.err
    assert 0 <= direct.json["p_values"][key] <= 1


def test_a_comparison_has_every_output(case):
    comparison = cveval.compare(case.rival, case.result, by=case.groups, resamples=40)
    assert len(comparison.table("changes")["change"]) > 0 and "differences" in comparison._charts()
    assert everything(pickle.loads(pickle.dumps(comparison))) == everything(comparison)
    assert cveval.compare(case.result, case.result, resamples=40).table("changes")["change"] == []


def test_it_survives_saving(case):
    case.result.save(case.folder / "saved.npz")
    loaded = cveval.load_result(case.folder / "saved.npz")
    assert type(loaded) is type(case.result) and everything(loaded) == everything(case.result)
    assert analysed(loaded, case.groups) == analysed(case.result, case.groups)


def test_arrow_and_polars_take_its_tables(case):
    arrow, polars = pytest.importorskip("pyarrow"), pytest.importorskip("polars")
    for result in case.result, cveval.compare(case.rival, case.result, resamples=40):
        for table in map(result.table, result._table_makers()):
            assert arrow.table(table).shape == polars.DataFrame(table).shape


def test_its_evaluator_gives_the_same(case):
    sample = case.sample
    first, second = (cveval.Evaluator(sample.task, **sample.options) for _ in range(2))
    pred, gt = sample.pred, sample.gt
    if sample.task == "detect":
        first, second = (cveval.Evaluator("detect", gt=gt) for _ in range(2))
        pred, gt = by_image(json.loads(Path(pred).read_text())), None
    first.update(pred=pred, gt=gt)
    first.save(case.folder / "state.npz")
    second.merge(pickle.loads(pickle.dumps(cveval.Evaluator.load(case.folder / "state.npz"))))
    result = second.sync().compute()
    assert result.summary == pytest.approx(case.result.summary, rel=1e-12, nan_ok=True)
    assert cveval.bootstrap(result, resamples=40).intervals.summary.keys() == result.summary.keys()


def test_its_evaluator_is_a_metric_of_torchmetrics(case):
    pytest.importorskip("torchmetrics")
    from cveval.compat.torchmetrics import EvaluatorMetric

    sample = case.sample
    options, pred, gt = sample.options, sample.pred, sample.gt
    if sample.task == "detect":
        options, pred, gt = {"gt": gt}, by_image(json.loads(Path(pred).read_text())), None
    metric = EvaluatorMetric(cveval.Evaluator(sample.task, **options))
    metric.update(pred, gt)
    values = {key: one.item() for key, one in pickle.loads(pickle.dumps(metric)).compute().items()}
    assert values == pytest.approx(case.result.flatten(), rel=1e-6, nan_ok=True)


def by_image(entries):
    batch = {}
    for entry in entries:
        own = batch.setdefault(entry.get("video_id") or entry["image_id"], defaultdict(list))
        if "segmentations" in entry:
            own["tracks"].append(entry["segmentations"])
        else:
            x, y, width, height = entry["bbox"]
            own["boxes"].append([x, y, x + width, y + height])
        own["scores"].append(entry["score"])
        own["labels"].append(entry["category_id"])
    return {key: dict(own) for key, own in batch.items()}


def test_an_evaluator_counts_a_repeated_unit_once_and_refuses_two_truths():
    with toy_task.registered():
        evaluator = cveval.Evaluator("read")
        evaluator.update(pred=["a", "x"], gt=["a", "b"], image_ids=[2, 1])
        evaluator.update(pred=["x", "c"], gt=["b", "c"], image_ids=[1, 3])
        assert evaluator.compute().table("images")["accuracy"].tolist() == [0, 1, 1]
        with pytest.raises(cveval.InputError, match="ignore_case"):
            evaluator.merge(cveval.Evaluator("read", ignore_case=True))
        evaluator.update(pred=["c"], gt=["d"], image_ids=[3])
        with pytest.raises(cveval.InputError, match="different ground truths"):
            evaluator.compute()


def test_the_interval_of_a_count_is_for_the_whole_set():
    words = np.random.default_rng(0).choice(["a", "b"], 400).tolist()
    with toy_task.registered():
        evaluator = cveval.Evaluator("read")
        evaluator.update(pred=words, gt=["a"] * 400)
    ends = cveval.bootstrap(evaluator.compute(), resamples=60).intervals.summary
    assert np.ptp(ends["misread"]) == pytest.approx(400 * np.ptp(ends["accuracy"]))


def test_the_stored_sample_of_its_saved_form_opens_whole(case):
    """Samples are written once, by the first run that finds none, and are never replaced."""
    path = STORED / f"{case.name}-v1.npz"
    if not path.exists():
        STORED.mkdir(exist_ok=True)
        case.result.save(path)
        path.with_suffix(".json").write_text(json.dumps(shown(case.result, case.groups)) + "\n")
        pytest.fail(f"{path.name} was missing, and is now written. Commit it.")
    stored = json.loads(path.with_suffix(".json").read_text())
    assert_holds(shown(cveval.load_result(path), case.groups), stored, case.name)


def shown(result, groups):
    tables = {name: result.table(name) for name in result._table_makers()}
    starts = {name: {key: column[:3] for key, column in t.items()} for name, t in tables.items()}
    slices = {name: one.summary for name, one in cveval.slices(result, groups).items()}
    return plain([result.summary, result.per_class, result.gt_digest, starts, slices])
