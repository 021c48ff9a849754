"""The task of detection."""

import os
from typing import Any

from cveval.annotations.selection import Sides
from cveval.base.options import collected
from cveval.detection.matching import match_detections
from cveval.detection.options import DetectionOptions
from cveval.detection.result import DetectionResult, score_table
from cveval.errors import warn
from cveval.formats.read import listed_files, read_gt, read_pred
from cveval.running.runner import Runner
from cveval.running.task import Task


class DetectionTask(DetectionOptions, Task):
    """Scores detections. A part for each image would be slow, so all fill one match table."""

    evaluator = "cveval.detection.evaluator:DetectionEvaluator"

    def read(self, gt: Any, pred: Any) -> Sides:
        """Give both sides as their readers give them."""
        if not isinstance(gt, str | os.PathLike) or not isinstance(pred, str | os.PathLike):
            from cveval.detection.batches.reading import read_sides

            return read_sides(gt, pred, self)
        gt_side = read_gt(gt, self.reading)
        # A wrong option is refused before the larger file is read.
        return gt_side, read_pred(pred, gt_side, self.reading_for(gt_side))

    def evaluate(self, gt: Any, pred: Any, runner: Runner) -> DetectionResult:
        """Score both sides, and issue the result's warnings, as `Runner.evaluate` does."""
        threads, executor, progress = runner
        gt, pred = collected(gt), collected(pred)
        if executor is None:
            inputs, files = self.prepare(*self.read(gt, pred)), None
            sides = inputs.gt, inputs.pred
            table = match_detections(*sides, inputs.protocol, threads, progress=progress)
        else:
            from cveval.detection.remote import match_by_files, match_by_images

            if (files := listed_files(pred)) and len(files) > 1:
                inputs, table = match_by_files(self, gt, files, runner)
            else:
                inputs, files = self.prepare(*self.read(gt, pred)), None
                table = match_by_images(inputs, runner)
        result = score_table(inputs, table, threads, keep_inputs=files is None)
        warn(result.warnings)
        return result
