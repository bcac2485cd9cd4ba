"""The command line: options in, one library call, results out.

Each command imports what it needs, so that `--help` and commands with nothing to do answer at once.
"""

from __future__ import annotations

import io
import json
import logging
import signal
import sys
from collections.abc import Callable
from dataclasses import asdict
from functools import partial, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from .pipeline.base.errors import AacpipeError

if TYPE_CHECKING:
    from .model.commands.caption_formats import CaptionRequest
    from .model.commands.train_request import TrainRequest
    from .model.scoring.official import OfficialOptions
    from .pipeline.corpora.columns import TableOptions
    from .pipeline.store.artifacts import Artifacts

log = logging.getLogger("aacpipe")


class _OutputTable(click.Path):
    """Refuses, before the work, a file that can't be written, or that is anything but an earlier table of its kind."""

    def __init__(self, header_pattern: str = "") -> None:
        super().__init__(dir_okay=False, writable=True, path_type=Path)
        self._header_pattern = header_pattern

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        from .pipeline.base.outputs import objection_to

        if Path(value).suffix.lower() in (".xls", ".xlsx"):
            self.fail("the output is CSV, so name it .csv.", param, ctx)
        if objection := objection_to(Path(value), self._header_pattern):
            self.fail(objection, param, ctx)
        return super().convert(value, param, ctx)


EXISTING = click.Path(exists=True, path_type=Path)
EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
FOLDER = click.Path(file_okay=False, path_type=Path)
INTERRUPTED = 130
RUN_A_NETWORK = ("demo", "run", "train", "caption", "predict", "tune", "evaluate", "recipe", "export", "report")


class _Commands(click.Group):
    """Ends a user's mistake in one message instead of a traceback."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except AacpipeError as error:
            raise click.ClickException(str(error)) from error
        except BrokenPipeError:
            raise
        except OSError as error:
            where = f"{error.filename}: " if error.filename else ""
            raise click.ClickException(f"{where}{error.strerror or error}. Finished work is kept.") from error
        except KeyboardInterrupt:
            log.info("Interrupted. Finished work is kept.")
            ctx.exit(INTERRUPTED)


def _bundle(name: str, make: Callable[..., Any], *options: Callable) -> Callable:
    """Add several options to a command, which receives `make(**those options)` as its argument `name`."""

    def decorate(command: Callable) -> Callable:
        @wraps(command)
        def bundled(**arguments: Any) -> Any:
            own = {key: arguments.pop(key) for key in keys}
            return command(**arguments, **{name: make(**own)})

        for option in reversed(options):
            option(bundled)
        keys = [parameter.name for parameter in bundled.__click_params__[-len(options) :]]  # type: ignore[attr-defined]
        return bundled

    return decorate


def _artifacts(artifacts: Path) -> Artifacts:
    from .pipeline.store.artifacts import Artifacts

    return Artifacts(artifacts)


def _table_options(**given: Any) -> TableOptions | None:
    from .pipeline.corpora.columns import TableOptions

    given["audio_dir"] = given.get("audio_dir") and str(given["audio_dir"].absolute())
    return TableOptions(**given) if any(given.values()) else None


def _train_request(**given: Any) -> TrainRequest:
    from .model.commands.train_request import TrainRequest

    return TrainRequest(**given)


def _caption_request(**given: Any) -> CaptionRequest:
    from .model.commands.caption_formats import CaptionRequest

    request = CaptionRequest.of(**given)
    if request.objection:
        raise click.BadParameter(request.objection, param_hint="'--output' / '-o'")
    return request


def _official(meteor: bool, spice: bool, java: str | None) -> OfficialOptions:
    from .model.scoring.official import OfficialOptions

    return OfficialOptions(meteor, spice, java)


def _set_option(example: str) -> Callable:
    return click.option("--set", "assignments", multiple=True, metavar="KEY=VALUE", help=f"A setting, as in {example}.")


json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
jobs_option = click.option(
    "--jobs", "-j", type=click.IntRange(1), help="Processes that decode audio. [default: all cores]"
)
device_option = click.option("--device", default="auto", show_default=True, help="cpu, cuda, cuda:N or mps.")
runs_option = click.option(
    "--run", "runs", multiple=True, required=True, help="A run's name or path, or an export. Several make an ensemble."
)
output_option = click.option(
    "--output",
    "-o",
    type=_OutputTable("file_name,caption_predicted"),
    help="Write file_name,caption_predicted rows here.",
)
clip_scores_option = click.option(
    "--per-clip",
    type=_OutputTable("file_name,caption_predicted,(bleu|wer)"),
    help="Write each clip's scores to this CSV file.",
)
partial_option = click.option("--partial", is_flag=True, help="Leave out clips that have no prediction.")
resampling_seed_option = click.option("--seed", type=click.IntRange(0), default=0, help="Seeds the resampling.")
artifacts_option = _bundle(
    "artifacts",
    _artifacts,
    click.option("--artifacts", type=FOLDER, default="artifacts", show_default=True, help="Where results are kept."),
)
language_options = (
    click.option("--source-language", metavar="SUFFIX", help="Of parallel text: from which files. [default: en]"),
    click.option("--target-language", metavar="SUFFIX", help="And to which, if there are several."),
)
table_options = _bundle(
    "table",
    _table_options,
    click.option("--name-column", help="The column of file names, if it can't be guessed."),
    click.option("--caption-column", "caption_columns", multiple=True, help="A column of captions. Can be repeated."),
    click.option("--split-column", help="The column of split names."),
    click.option("--keyword-column", help="The column of keywords."),
    click.option(
        "--audio-dir", type=click.Path(exists=True, file_okay=False, path_type=Path), help="Where the audio is."
    ),
    *language_options,
)
schedule_options = (
    _set_option("training.batch_size=16"),
    click.option("--max-steps", type=click.IntRange(1), help="Stop at this step for now. The schedule stays as it is."),
    click.option("--restart", is_flag=True, help="Start anew, keeping the earlier run under another name."),
    device_option,
)
preset_options = (
    click.option(
        "--preset",
        help="For captions compact, pretrained, or model1 to model6; else cfe-speech, cfe-translation or cfe-latex. "
        "[default: model1, or the cfe preset that suits the dataset]",
    ),
    click.option("--name", help="What to start or resume. [default: the preset's name]"),
    click.option("--config", "config_file", type=EXISTING_FILE, help="A TOML file of settings to lay over the preset."),
    click.option("--seed", type=int, help="Short for --set training.seed=N."),
    click.option("--features", metavar="KIND", help="Short for --set features.kind=KIND, as in hf:MODEL."),
    click.option("--init", metavar="RUN", help="Fine-tune this run or export, as RUN-tuned unless --name is given."),
)
train_options = _bundle("request", _train_request, *preset_options, *schedule_options)
output_options = (
    click.option("--output", "-o", type=_OutputTable(), help="A .csv, .json, .srt or .vtt file to write."),
    click.option(
        "--format",
        type=click.Choice(["text", "json", "csv", "srt", "vtt"], case_sensitive=False),
        help="[default: by the ending of -o, or text]",
    ),
    click.option("--timestamps", is_flag=True, help="Take long recordings part by part. Subtitles imply it."),
    click.option("--window", type=float, metavar="SECONDS", help="The length of a part. [default: a training clip's]"),
    click.option("--alternatives", type=click.IntRange(0, 100), default=0, metavar="N", help="Show the N best texts."),
)
caption_options = _bundle(
    "request",
    _caption_request,
    *output_options,
    click.option("--keywords", type=click.IntRange(0), default=0, metavar="N", help="Show the N likeliest keywords."),
)
task_option = click.option(
    "--task",
    type=click.Choice(["captioning", "speech", "translation", "latex"]),
    help="Which decides the metrics. [default: a dataset's own; for a table, captioning]",
)
reference_split_option = click.option("--split", help="Of a dataset as REFERENCES. [default: the test split]")
official_options = _bundle(
    "official",
    _official,
    click.option("--meteor", is_flag=True, help="Add METEOR (needs Java and the extra java-metrics)."),
    click.option("--spice", is_flag=True, help="Add SPICE and SPIDEr (also needs `download spice` and Java 8 or 11)."),
    click.option("--java", help="The Java program or home to use."),
)


def _show(result: Any, as_json: bool = False) -> None:
    if as_json:
        click.echo(json.dumps(result.as_json() if hasattr(result, "as_json") else asdict(result)))
    else:
        click.echo(result.describe())


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="aacpipe")
@click.option("--quiet", "-q", is_flag=True, help="Show warnings, but no progress.")
@click.pass_context
def main(context: click.Context, quiet: bool) -> None:
    """Turn a folder of captioned audio into a model that describes sounds in words.

    Start with `aacpipe demo`, then `aacpipe run DATASET --preset compact`.
    """
    from .pipeline.base.devices import keep_freed_memory
    from .pipeline.base.progress import log_to_stderr

    if context.invoked_subcommand in RUN_A_NETWORK:
        keep_freed_memory()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # no file name or caption is unprintable
    context.with_resource(log_to_stderr(logging.WARNING if quiet else logging.INFO))
    earlier = signal.signal(signal.SIGTERM, signal.default_int_handler)  # a scheduler's stop is as gentle as Ctrl-C
    context.call_on_close(lambda: signal.signal(signal.SIGTERM, earlier))


@main.command()
@device_option
@artifacts_option
def demo(device: str, artifacts: Artifacts) -> None:
    """Run every stage on a small synthetic dataset, offline."""
    from .model.commands.demo import demo

    _show(demo(artifacts, device=device))


@main.command()
@click.argument("dataset", type=EXISTING)
@train_options
@jobs_option
@table_options
@json_option
@artifacts_option
def run(
    dataset: Path,
    request: TrainRequest,
    jobs: int | None,
    table: TableOptions | None,
    as_json: bool,
    artifacts: Artifacts,
) -> None:
    """Do whatever is stale: extract, build-vocab, train, evaluate."""
    from .model.commands.run import run_stages
    from .pipeline.last_dataset import DatasetChoice

    _show(run_stages(DatasetChoice(artifacts, dataset, table), request, jobs=jobs), as_json)


@main.command()
@click.argument("dataset", type=EXISTING)
@click.option("--output", "-o", type=_OutputTable("finding,split"), help="Write all findings to this CSV file.")
@jobs_option
@table_options
@json_option
@click.option("--artifacts", hidden=True, expose_value=False)  # so that scripts can pass it to every command
def check(dataset: Path, table: TableOptions | None, as_json: bool, **options: Any) -> None:
    """Report what is wrong with a dataset."""
    from .pipeline.corpora.columns import TableOptions
    from .pipeline.corpora.layouts import read_dataset
    from .pipeline.stages.check import check

    result = check(read_dataset(dataset, table or TableOptions()), **options)
    _show(result, as_json)
    if result.serious:
        raise SystemExit(1)


@main.command()
@click.argument("dataset", type=EXISTING, required=False)
@click.option(
    "--features",
    "kind",
    help="logmel-hpss, hf:MODEL for a pretrained encoder, speech-mel, speech-spectrogram, text or image. "
    "[default: the dataset's usual]",
)
@_set_option("n_mels=128")
@jobs_option
@click.option("--scheduler", metavar="ADDRESS", help="Spread the work over this Dask cluster.")
@click.option("--verify", is_flag=True, help="Read all stored features back, and redo any that are damaged.")
@device_option
@table_options
@json_option
@artifacts_option
def extract(
    dataset: Path | None,
    kind: str | None,
    assignments: tuple[str, ...],
    table: TableOptions | None,
    as_json: bool,
    artifacts: Artifacts,
    **options: Any,
) -> None:
    """Compute features for the clips that have none yet. DATASET defaults to the last one used."""
    from .pipeline.base.settings import section_values
    from .pipeline.feature_choice import features_to_extract
    from .pipeline.features.settings import FeatureSettings
    from .pipeline.last_dataset import DatasetChoice
    from .pipeline.stages.extract import extract, require_some_input

    choice = DatasetChoice(artifacts, dataset, table)
    given = section_values(FeatureSettings, assignments, "features")
    given["kind"] = kind or given.get("kind") or choice.read().task.features
    settings = features_to_extract(artifacts, given, origin="--set" if assignments else "--features")
    result = extract(choice, settings, **options)
    _show(result, as_json)
    require_some_input(result, choice)
    if result.failed:
        raise SystemExit(1)


@main.command("build-vocab")
@click.argument("dataset", type=EXISTING, required=False)
@_set_option("min_word_count=1")
@table_options
@json_option
@artifacts_option
def build_vocab(
    dataset: Path | None, assignments: tuple[str, ...], table: TableOptions | None, as_json: bool, artifacts: Artifacts
) -> None:
    """Build vocabularies and sampling weights from text. DATASET defaults to the last one used."""
    from .pipeline.base.settings import from_flags
    from .pipeline.base.tasks import TextSettings
    from .pipeline.last_dataset import DatasetChoice
    from .pipeline.stages.build_vocab import build_vocab

    choice = DatasetChoice(artifacts, dataset, table)
    settings = from_flags(TextSettings, assignments, section="text", base=choice.read().task.text)
    _show(build_vocab(choice, settings), as_json)


@main.command()
@train_options
@json_option
@artifacts_option
def train(request: TrainRequest, as_json: bool, artifacts: Artifacts) -> None:
    """Train a model from the artifacts, or resume one."""
    from .model.commands.train import train
    from .model.training.group import Group

    result = train(artifacts, request)
    if Group.from_environment().is_leader:
        _show(result, as_json)


@main.command()
@click.argument("audio", type=EXISTING, nargs=-1, required=True)
@runs_option
@caption_options
@_set_option("beam=3")
@jobs_option
@device_option
@json_option
@artifacts_option
def caption(
    audio: tuple[Path, ...],
    runs: tuple[str, ...],
    request: CaptionRequest,
    assignments: tuple[str, ...],
    jobs: int | None,
    device: str,
    as_json: bool,
    artifacts: Artifacts,
) -> None:
    """Describe audio files, or all those in folders."""
    from .model.commands.caption import caption_files
    from .model.inference.loading import load

    captioner = load(runs, artifacts=artifacts.root, device=device).with_decoding(assignments)
    captioner.require_audio()
    result = caption_files(captioner, audio, request, jobs=jobs)
    _show(result, as_json)
    if result.captions.failures:
        raise SystemExit(1)


@main.command()
@click.argument("inputs", nargs=-1, required=True)
@runs_option
@_bundle("request", partial(_caption_request, otherwise="text"), *output_options)
@_set_option("beam=3")
@jobs_option
@device_option
@json_option
@artifacts_option
def predict(
    inputs: tuple[str, ...],
    runs: tuple[str, ...],
    assignments: tuple[str, ...],
    device: str,
    as_json: bool,
    artifacts: Artifacts,
    **options: Any,
) -> None:
    """Transcribe speech, translate text, or read formulas.

    INPUTS are audio files or images, or folders of them. For translation they are sentences, files of lines, or -
    for standard input.
    """
    from .model.commands.predict import predict
    from .model.inference.loading import load

    result = predict(load(runs, artifacts=artifacts.root, device=device).with_decoding(assignments), inputs, **options)
    _show(result, as_json)
    if result.captions.failures:
        raise SystemExit(1)


@main.command()
@runs_option
@click.option("--split", help="[default: the test split]")
@output_option
@clip_scores_option
@_set_option("beam=3")
@official_options
@device_option
@json_option
@artifacts_option
def evaluate(
    runs: tuple[str, ...], assignments: tuple[str, ...], as_json: bool, artifacts: Artifacts, **options: Any
) -> None:
    """Decode a split and score the result."""
    from .model.commands.evaluate import evaluate

    _show(evaluate(artifacts, runs, decoding=assignments, **options), as_json)


@main.command()
@click.option("--run", "runs", multiple=True, help="A run or an export. Can be repeated. [default: all runs]")
@click.option("--output", "-o", type=click.Path(path_type=Path), help="[default: report.html in the artifacts]")
@click.option("--split", help="[default: the test split]")
@click.option(
    "--audio",
    type=click.Choice(["auto", "embed", "link", "none"]),
    default="auto",
    help="Put the sound into the page, or link to its files. [default: embed up to an hour]",
)
@jobs_option
@device_option
@json_option
@artifacts_option
def report(runs: tuple[str, ...], as_json: bool, artifacts: Artifacts, **options: Any) -> None:
    """Write one offline HTML page with curves, scores and every clip."""
    from .model.commands.report.page import write_report

    _show(write_report(artifacts, runs, **options), as_json)


@main.command()
@runs_option
@click.option("--output", "-o", type=FOLDER, help="The folder to write. [default: exports/RUN in the artifacts]")
@device_option
@json_option
@artifacts_option
def export(runs: tuple[str, ...], as_json: bool, artifacts: Artifacts, **options: Any) -> None:
    """Write a run or an ensemble as one portable folder, with a model card."""
    from .model.commands.export import export

    _show(export(artifacts, runs, **options), as_json)


@main.command()
@json_option
@artifacts_option
def status(as_json: bool, artifacts: Artifacts) -> None:
    """Show which stages are fresh, and why the others are not."""
    from .model.commands.status import status

    _show(status(artifacts), as_json)


@main.command()
@click.argument("predictions", type=EXISTING_FILE)
@click.argument("references", type=EXISTING)
@task_option
@reference_split_option
@_bundle("table", _table_options, *language_options)
@clip_scores_option
@partial_option
@resampling_seed_option
@official_options
@json_option
def score(predictions: Path, references: Path, per_clip: Path | None, as_json: bool, **options: Any) -> None:
    """Score any system's predictions against a table, a file of lines or a dataset."""
    from .model.scoring.files import score_files, write_clip_scores

    scores = score_files(predictions, references, **options)
    _show(scores, as_json)
    if per_clip:
        write_clip_scores(per_clip, scores)


@main.command()
@click.argument("a", type=EXISTING_FILE)
@click.argument("b", type=EXISTING_FILE)
@click.argument("references", type=EXISTING)
@task_option
@reference_split_option
@_bundle("table", _table_options, *language_options)
@partial_option
@resampling_seed_option
@click.option("--trials", type=click.IntRange(1), default=10_000, show_default=True, help="Random swaps to try.")
@official_options
@json_option
def compare(a: Path, b: Path, references: Path, as_json: bool, **options: Any) -> None:
    """Test whether two systems' predictions really differ in score."""
    from .model.scoring.files import compare_files

    _show(compare_files(a, b, references, **options), as_json)


@main.command()
@click.argument("dataset", type=EXISTING, required=False)
@click.option("--space", "space_file", type=EXISTING_FILE, required=True, help="A TOML file of the settings to vary.")
@click.option("--trials", type=click.IntRange(1), default=30, show_default=True, help="In all, with earlier ones.")
@click.option(
    "--minutes",
    type=click.FloatRange(0, 1e6, min_open=True),
    default=10.0,
    show_default=True,
    help="Of training in each.",
)
@click.option(
    "--output", "-o", type=click.Path(path_type=Path), help="[default: tunings/NAME/best.toml in the artifacts]"
)
@_bundle("request", _train_request, *preset_options, _set_option("training.epochs=3"), device_option)
@jobs_option
@table_options
@json_option
@artifacts_option
def tune(dataset: Path | None, table: TableOptions | None, as_json: bool, artifacts: Artifacts, **options: Any) -> None:
    """Search settings at random, and write the best as a config. With DATASET, do the earlier stages first."""
    from .model.commands.tune import tune
    from .pipeline.last_dataset import DatasetChoice

    _show(tune(artifacts, choice=DatasetChoice(artifacts, dataset, table) if dataset else None, **options), as_json)


@main.command()
@click.argument("recipe")
@click.argument("dataset", type=EXISTING)
@click.option("--form", "forms", multiple=True, help="Lay this form over every member: short or pooled.")
@click.option("--split", help="The split to caption. [default: the test split]")
@output_option
@_bundle("shared", _train_request, click.option("--name", help="A prefix for the members' names."), *schedule_options)
@official_options
@jobs_option
@table_options
@json_option
@artifacts_option
def recipe(
    recipe: str,
    dataset: Path,
    shared: TrainRequest,
    table: TableOptions | None,
    as_json: bool,
    artifacts: Artifacts,
    **options: Any,
) -> None:
    """Train and score one of the paper's ensembles: table1, or submission1 to submission4."""
    from .model.commands.recipe import follow_recipe
    from .pipeline.last_dataset import DatasetChoice

    _show(follow_recipe(recipe, DatasetChoice(artifacts, dataset, table), shared, **options), as_json)


@main.command()
@click.option("--yes", "-y", is_flag=True, help="Don't ask.")
@click.option("--dry-run", is_flag=True, help="Only show what would go.")
@artifacts_option
def prune(yes: bool, dry_run: bool, artifacts: Artifacts) -> None:
    """Show the stored features that nothing refers to, and free them."""
    from .model.commands.prune import prune

    def approve(listing: str) -> bool:
        click.echo(listing)
        return not dry_run and (yes or (sys.stdin.isatty() and click.confirm("Delete this?", err=True)))

    click.echo(prune(artifacts, approve))


@main.command()
@click.argument("name")
@click.argument("folder", type=FOLDER, required=False)
@click.option("--version", help="Clotho's: 2.1 or 1. [default: 2.1]")
@click.option("--split", "splits", multiple=True, help="Only this split. Can be repeated.")
@click.option("--mirror", metavar="URL", help="A server with the same paths as the original.")
def download(name: str, folder: Path | None, **options: Any) -> None:
    """Fetch `clotho` into FOLDER, or `spice` into your cache."""
    from .pipeline.downloads.catalogue import download

    click.echo(f"Ready in {download(name, folder, **options)}.")
