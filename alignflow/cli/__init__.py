"""The command line. Each command's module is imported only when that command is run."""

import atexit
import gc
import os
from difflib import get_close_matches
from importlib import import_module

import click

from alignflow.cli.text import printable
from alignflow.errors import AlignflowError

# Name: (module, summary). The summaries stand here so that --help imports no command.
_COMMANDS = {
    "demo": ("jobs", "Run the whole flow on bundled images of digits."),
    "ingest": ("ingest", "Encode data once and store it as a sharded history."),
    "induce": ("induce", "Find a model of the data, and score it."),
    "report": ("report", "Write a web page that says what a run found."),
    "summation": ("models", "Score any model on any data."),
    "export": ("models", "Write a model in the reference JSON format."),
    "measure": ("analysis", "Show the entropy and alignment of some columns."),
    "tuples": ("analysis", "List the most aligned, or most predictive, groups of columns."),
    "tree": ("leaves", "Grow a tree that splits on whatever best tells a label."),
    "evaluate": ("leaves", "Test how well a model's leaves predict a label."),
    "draw": ("images", "Draw a model of images as a picture."),
    "query": ("images", "Follow one image through a model."),
    "explain": ("reasons", "Give conditions that guarantee a row's prediction."),
    "regress": ("regression", "Fit and examine a linear baseline."),
    "train": ("learning", "Train a classifier or regressor on top of induction."),
    "predict": ("learning", "Write each row's prediction and slice."),
    "study": ("study", "Reproduce a published analysis."),
    "run": ("jobs", "Run a job file once."),
    "schedule": ("jobs", "Run a job file on its schedule."),
    "runs": ("jobs", "List the versions that a job has made."),
    "compare": ("jobs", "Compare two versions of a model."),
}


class _Refusal(click.ClickException):
    exit_code = 2


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        module = import_module(f"{__name__}.{_COMMANDS[cmd_name][0]}")
        command: click.Command = getattr(module, cmd_name)
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        close = args[0] not in _COMMANDS and get_close_matches(args[0], _COMMANDS, 1)
        if close and not ctx.resilient_parsing:
            ctx.fail(f"No such command {args[0]!r}. Did you mean {close[0]!r}?")
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in _COMMANDS.items()])

    def invoke(self, ctx: click.Context) -> object:
        # Workers own the cores. BLAS would start a spinning thread on each as NumPy loads.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        # Libraries make half a million lasting objects as they load. Sweeping those again and
        # again, and once more at exit, would be a quarter of a small job's time.
        gc.set_threshold(200_000)
        atexit.register(gc.freeze)
        try:
            return super().invoke(ctx)
        except AlignflowError as error:
            raise _Refusal(printable(str(error))) from error


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="alignflow")
def main() -> None:
    """Find which columns depend on each other, and grow a tree of segments from them."""
