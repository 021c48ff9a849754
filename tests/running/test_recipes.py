"""The recipes of docs/training.md, in their real frameworks, with models that need no weights."""

import json
from types import SimpleNamespace

import numpy as np
import pytest

import cveval
from tests.manual import BLOCK, ROOT
from tests.ultralytics_import import import_ultralytics

lightning = pytest.importorskip("lightning")
import torch  # noqa: E402

from tests.running.two_ranks import columns, images, scenes  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore")
PRED, GT = columns(images(6))


def recipe(name):
    blocks = BLOCK.findall((ROOT / "docs/training.md").read_text("utf-8"))
    (code,) = [code for _, _, code in blocks if f" {name}(" in code or f" {name}:" in code]
    exec(code, names := {})
    return names[name]


def loader():
    """The "images" are the predictions themselves, for a model that hands them on."""
    return torch.utils.data.DataLoader(images(6), batch_size=4, collate_fn=columns)


def expected():
    return cveval.evaluate_detections(GT, PRED).summary["AP"]


def test_plain_pytorch():
    assert recipe("validate")(torch.nn.Identity(), loader()).summary["AP"] == expected()


def test_lightning(tmp_path):
    quiet = {"logger": False, "enable_progress_bar": False, "default_root_dir": tmp_path}
    trainer = lightning.Trainer(accelerator="cpu", **quiet)
    (logged,) = trainer.validate(recipe("Detector")(torch.nn.Identity()), loader(), verbose=False)
    assert logged["val/AP"] == pytest.approx(expected())


def test_lightning_with_a_metric(tmp_path):
    quiet = {"logger": False, "enable_progress_bar": False, "default_root_dir": tmp_path}
    _, gt, ids = scenes()
    batches = torch.utils.data.DataLoader([*zip(pred := gt.clamp(0, 1), gt, ids, strict=True)], 4)
    module = recipe("Segmenter")(torch.nn.Identity(), 3)
    (logged,) = lightning.Trainer(accelerator="cpu", **quiet).validate(module, batches, None, False)
    assert logged["val/mIoU"] == pytest.approx(cveval.evaluate_masks(gt, pred).summary["mIoU"])


def test_the_hugging_face_trainer(tmp_path, monkeypatch):
    for name in ("HF_HUB_OFFLINE", "HF_HUB_DISABLE_TELEMETRY"):
        monkeypatch.setenv(name, "1")
    transformers = pytest.importorskip("transformers")
    # It would take our folder of sample data for the package of that name.
    monkeypatch.setattr("transformers.trainer.is_datasets_available", lambda: False)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 1}
    config = transformers.YolosConfig(
        num_hidden_layers=2, image_size=[16, 16], num_detection_tokens=4, num_labels=2, **sizes
    )
    model, waiting = transformers.YolosForObjectDetection(config), list(PRED)

    def fractions(boxes):
        centred = torch.cat([(boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]], 1)
        return centred / torch.tensor([512, 256, 512, 256])

    def answer(module, inputs, output):
        """In place of the untrained model's boxes and scores."""
        batch = [waiting.pop(0) for _ in output.logits]
        for at, one in enumerate(batch):
            output.pred_boxes[at], output.logits[at] = fractions(one["boxes"]), -torch.inf
            output.logits[at, range(4), one["labels"]] = one["scores"].log()
            output.logits[at, :, 2] = (1 - one["scores"]).log()

    def collate(targets):
        labels = [
            {"boxes": fractions(one["boxes"]), "class_labels": one["labels"]}
            | {"orig_size": torch.tensor([256, 512]), "image_id": torch.tensor([one["image_id"]])}
            for one in targets
        ]
        return {"pixel_values": torch.zeros(len(targets), 3, 16, 16), "labels": labels}

    model.register_forward_hook(answer)
    options = {"remove_unused_columns": False, "report_to": []}
    arguments = transformers.TrainingArguments(tmp_path, per_device_eval_batch_size=4, **options)
    processor = transformers.YolosImageProcessorPil()
    trainer = recipe("DetectionTrainer")(model, arguments, collate, processing_class=processor)
    assert trainer.evaluate(GT)["eval_AP"] == pytest.approx(expected())


def test_ultralytics(tmp_path, monkeypatch):
    results = import_ultralytics("ultralytics.engine.results", tmp_path, monkeypatch)
    annotations = [
        {"image_id": one["image_id"], "category_id": 7 - label, "bbox": [x, y, r - x, b - y]}
        for one in GT
        for label, (x, y, r, b) in zip(one["labels"].tolist(), one["boxes"].tolist(), strict=True)
    ]
    dataset = {
        "images": [{"id": at, "file_name": f"street{at}.jpg"} for at in range(len(GT))],
        "categories": [{"id": 6, "name": "car"}, {"id": 7, "name": "person"}],
        "annotations": annotations,
    }
    (tmp_path / "gt.json").write_text(json.dumps(dataset))

    def predict(folder, **options):
        for at, one in enumerate(PRED):
            rows = torch.column_stack([one["boxes"], one["scores"], one["labels"]])
            picture, names = np.zeros((256, 512, 3), np.uint8), {0: "person", 1: "car"}
            yield results.Results(picture, f"{folder}/street{at}.jpg", names, rows)

    result = recipe("validate_yolo")(SimpleNamespace(predict=predict), "val", tmp_path / "gt.json")
    assert result.summary["AP"] == pytest.approx(expected())
