"""`--help` of a command: its flags in groups, and then its `epilog` as an example."""

import click

# A flag that is in none of these says how the input is scored.
_SCORING = "Scoring"
_GROUPS = {
    "Reading the input": (
        "gt-format pred-format box-format angles class-names pred-names images image-set split "
        "image-labels hierarchy palette label-map pred-label-map gt-suffix pred-suffix missing "
        "resize gt-folder pred-folder gt-column pred-column id-column gt-file task"
    ),
    "Analysis": (
        "against hit-iou background-iou error-convention score-threshold thresholds "
        "target-precision target-recall target-false-positives"
    ),
    "Slices and intervals": "by interval resamples resample-by confidence seed",
    "Output": "per-class save markdown json csv tables report report-images",
    "Gates": "fail-under fail-over fail-on-regression max-drop metric",
    "Running": "threads scheduler help",
}


class GroupedCommand(click.Command):
    """A command as its module declares it, with the help laid out here."""

    def __init__(self, declared: click.Command) -> None:
        vars(self).update(vars(declared), get_params=declared.get_params)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        homes = {f"--{flag}": title for title, flags in _GROUPS.items() for flag in flags.split()}
        groups: dict[str, list[tuple[str, str]]] = {title: [] for title in (_SCORING, *_GROUPS)}
        for param in self.get_params(ctx):
            if isinstance(param, click.Option) and (record := param.get_help_record(ctx)):
                groups[homes.get(max(param.opts, key=len), _SCORING)].append(record)
        for title, records in groups.items():
            if records:
                with formatter.section(title):
                    formatter.write_dl(records)

    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        if self.epilog:
            formatter.write(f"\nExample:\n  cveval {self.name} {self.epilog}\n")
