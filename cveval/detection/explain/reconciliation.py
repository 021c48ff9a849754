"""Why two protocols disagree: the way from one's headline metric to the other's, rule by rule."""

from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple, TypedDict

from cveval.annotations.columns import VERIFIED
from cveval.annotations.selection import Sides
from cveval.detection.accumulation import accumulate
from cveval.detection.checks import check_protocol
from cveval.detection.headline import headline_only
from cveval.detection.matching import match_detections
from cveval.detection.options import DetectionOptions
from cveval.detection.prepare import Inputs, prepare, select
from cveval.detection.protocols import NO_CAP, Protocol, build_protocol
from cveval.detection.protocols.base import EVERYTHING
from cveval.detection.protocols.summaries import defined_mean
from cveval.errors import InputError
from cveval.formats.read import read_gt
from cveval.results.tables import Table


class Step(TypedDict):
    """The headline metric once this rule and all before it are the other protocol's."""

    rule: str
    AP: float


class Rule(NamedTuple):
    """Fields of a `Protocol` that change together, and how to say what they are."""

    name: str
    fields: tuple[str, ...]
    describe: Callable[[Protocol], str]


def _crowds(protocol: Protocol) -> str:
    crowds = {"ignored": "ignored", "dropped": "left out", "groups": "found once, as groups"}
    flagged = "are ignored" if protocol.ignores_flagged else "count"
    return f"{crowds[protocol.crowds]}, and difficult objects {flagged}"


def _caps(protocol: Protocol) -> str:
    cap = protocol.max_dets[-1]
    owner = "an image" if protocol.cap_of == "image" else "a class in an image"
    return "none" if cap == NO_CAP else f"{cap:,} predictions for {owner}"


def _thresholds(protocol: Protocol) -> str:
    first, *others = protocol.iou_thresholds
    span = f"{first:g}" + (f" to {others[-1]:g}" if others else "")
    rules = {"reached": span, "above": f"above {span}", "float32": f"{span}, in float32"}
    return rules[protocol.threshold_rule]


def _matching(protocol: Protocol) -> str:
    which = "best free object" if protocol.choice == "best_free" else "best object or none"
    return f"the {which}, and of equal ones the {protocol.gt_ties}"


def _interpolation(protocol: Protocol) -> str:
    points = f"{len(protocol.recall_points)} recall points"
    named = {"points": f"the mean over {points}", "area": "the area under all points"}
    return named.get(name := protocol.interpolation.name, f"{name}, over {points}")


# In the order in which an evaluator applies them.
RULES = (
    Rule(
        "labels",
        ("val_rules",),
        lambda one: "as val loads them, less corrupt images" if one.val_rules else "as written",
    ),
    Rule("crowds", ("crowds", "ignores_flagged", "reuse_ignored"), _crowds),
    Rule("objects", ("selection", "area_ranges"), lambda one: one.selection.meaning),
    Rule("caps", ("max_dets", "cap_of"), _caps),
    Rule(
        "pixel convention",
        ("on_corners", "pixel_pad"),
        lambda one: "a box includes its last pixel" if one.pixel_pad else "continuous coordinates",
    ),
    Rule("similarity", ("measure", "sigmas"), lambda one: one.geometry.name or one.geometry.label),
    Rule("thresholds", ("iou_thresholds", "threshold_rule", "highest_threshold"), _thresholds),
    Rule("matching", ("choice", "gt_ties"), _matching),
    Rule("equal scores", ("score_ties",), lambda one: f"in {one.score_ties} order"),
    Rule("interpolation", ("interpolation", "recall_points", "epsilon"), _interpolation),
)


def reconcile(
    options: DetectionOptions, sides: Sides, against: str
) -> tuple[list[Step], list[str]]:
    """The steps from the protocol in use to another, and the warnings of that other one.

    `sides` are as their readers gave them. The first step is the protocol in use, and the last has
    the other's headline metric. A rule that both share has no step.
    """
    gt, pred = sides
    own, threads = options.protocol_for(gt), options.reading.threads
    other = _other_protocol(options, sides, own, against)
    other.selection.check(gt)
    warnings = check_protocol(other)

    def joined(protocol: Protocol) -> Inputs:
        """Checked and joined, but with every object still there for each step to select from."""
        rules, read = protocol.val_rules, gt
        if gt.format == "yolo" and rules != own.val_rules:
            read = read_gt(gt.source, replace(options.reading, val_rules=rules))
        everything = replace(
            own, selection=EVERYTHING, crowds="ignored", cap_of="class", val_rules=rules
        )
        return prepare(
            read,
            pred,
            everything,
            image_ids=options.image_ids,
            image_set=options.reading.image_set,
            threads=threads,
        )

    wholes = {own.val_rules: joined(own)}
    if other.val_rules != own.val_rules:
        wholes[other.val_rules] = joined(other)
        known = wholes[own.val_rules].warnings
        warnings += [text for text in wholes[other.val_rules].warnings if text not in known]

    def headline(protocol: Protocol) -> float:
        whole = wholes[protocol.val_rules]
        chosen = select(whole.gt, whole.pred, protocol, options.classes)
        table = match_detections(*chosen, protocol, threads)
        classes = 1 if protocol.class_agnostic else len(chosen[0].classes)
        return defined_mean(accumulate(table, classes, protocol, threads).ap_terms[..., 0])

    now, goal = headline_only(own), headline_only(other)
    steps = [Step(rule=f"protocol {own.name}", AP=headline(now))]
    for rule in RULES:
        changed = replace(now, **{field: getattr(goal, field) for field in rule.fields})
        if changed == now:
            continue
        ap, text = headline(changed), rule.describe(changed)
        # What differs only in a detail that moved nothing would read as no change at all.
        is_news = text != rule.describe(now) and rule.name != "labels"
        if is_news or abs(ap - steps[-1]["AP"]) > 0:
            steps.append(Step(rule=f"{rule.name}: {text}", AP=ap))
        now = changed
    return steps, warnings


def step_table(steps: list[Step], against: str) -> Table:
    """The steps, each with what it moves."""
    rows: list[list[object]] = [[steps[0]["rule"], steps[0]["AP"], ""]]
    for before, step in pairwise(steps):
        rows.append([step["rule"], step["AP"], f"{step['AP'] - before['AP']:+.4f}"])
    caption = f"From {steps[0]['rule']} to {against}, one rule at a time"
    return Table(caption, [["rule", "AP", "change"], *rows])


def _other_protocol(options: DetectionOptions, sides: Sides, own: Protocol, name: str) -> Protocol:
    """With its own thresholds and caps, since the caller's are rules to be changed too."""
    stock = build_protocol(name, own.iou_type)
    if stock.caveat:
        raise InputError(stock.caveat)
    if (
        VERIFIED in stock.selection.image_keys
        and own.name != name
        and not options.reading.no_image_labels
    ):
        raise InputError(
            f"Protocol {name} needs its image labels, so start from it: give image_labels "
            f"(--image-labels), and set against (--against) to {own.name}."
        )
    kept = ("class_agnostic", *own.geometry.options)
    rules = {key: options.rules.get(key) for key in kept} | {"iou_type": own.iou_type}
    other = replace(options, protocol=stock.name, rules=rules).protocol_for(sides[0])
    # A skeleton that the other protocol has no tolerances for keeps those in use.
    return other if len(other.sigmas) == len(own.sigmas) else replace(other, sigmas=own.sigmas)
