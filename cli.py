"""The command line: options in, one library call, results out.

Each command imports what it needs, so that `--help` and commands with nothing to do answer at once.
"""

from __future__ import annotations

import atexit
import gc
import io
import json
import logging
import os
import signal
import sys
from collections.abc import Callable, Sequence
from dataclasses import asdict, fields
from functools import partial, reduce, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from .pipeline.base.errors import AacpipeError, explaining_memory

if TYPE_CHECKING:
    from .model.commands.train_request import TrainRequest
    from .pipeline.base.outputs import Output
    from .pipeline.corpora.columns import TableOptions
    from .pipeline.workspace.workspace import Workspace

log = logging.getLogger("aacpipe")

Request = TypeVar("Request", bound=Any)

EXISTING = click.Path(exists=True, path_type=Path)
EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
FOLDER = click.Path(file_okay=False, path_type=Path)
INTERRUPTED = 130


class _Command(click.Command):
    """A command with --quiet, and with --json and --artifacts unless it declines them."""

    def __init__(self, *arguments: Any, json: bool = True, artifacts: bool = True, **settings: Any) -> None:
        super().__init__(*arguments, **settings)
        if json:
            json_option(self)
        if artifacts:
            artifacts_option(self)
        quiet_option(self)

    def invoke(self, ctx: click.Context) -> Any:
        if ctx.params.pop("quiet"):
            log.setLevel(logging.WARNING)  # until `main` puts the earlier level back
        return super().invoke(ctx)


class _Commands(click.Group):
    """Lists commands in the order of this file, and ends a user's mistake in one message instead of a traceback."""

    command_class = _Command

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> Any:
        ctx.meta["json"] = "--json" in ctx.args  # for a mistake that is found before the option is parsed
        try:
            return self._invoke_with_messages(ctx)
        except click.ClickException as error:
            if ctx.meta.get("json"):
                click.echo(json.dumps({"error": error.format_message()}))
            raise

    def _invoke_with_messages(self, ctx: click.Context) -> Any:
        try:
            with explaining_memory("Free some, and run the same command again."):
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


def _options(*options: Callable) -> Callable:
    """Join the decorators of some options into one."""
    return lambda command: reduce(lambda decorated, option: option(decorated), reversed(options), command)


def _take(request_class: type[Request], options: dict[str, Any]) -> Request:
    """Construct a dataclass from the options that are its fields, and remove those from `options`."""
    names = [field.name for field in fields(request_class) if field.name in options]
    return request_class(**{name: options.pop(name) for name in names})


def _train_request(options: dict[str, Any]) -> TrainRequest:
    """Take a request to train from the options, and prepare this process for it."""
    from .model.commands.train_request import TrainRequest
    from .pipeline.base.devices import keep_freed_memory

    keep_freed_memory()
    return _take(TrainRequest, options)


def _as_table(command: Callable) -> Callable:
    """Give a command those of its options that say how a dataset is read as one argument, `table`."""

    @wraps(command)
    def with_table(**options: Any) -> None:
        from .pipeline.corpora.columns import TableOptions

        command(table=_take(TableOptions, options), **options)

    return with_table


def _as_official(command: Callable) -> Callable:
    """Give a command its options for further metrics as one argument, `official`."""

    @wraps(command)
    def with_official(**options: Any) -> None:
        from .model.scoring.official import OfficialOptions

        command(official=_take(OfficialOptions, options), **options)

    return with_official


def _as_workspace(_: click.Context, __: click.Parameter, root: Path) -> Workspace:
    from .pipeline.workspace.workspace import Workspace

    return Workspace(root)


def _as_output(kind: str, folders: bool, context: click.Context, _: click.Parameter, name: str | None) -> Output | None:
    """Return the file for a result, which is refused before the work if writing it would lose anything."""
    from .pipeline.base.outputs import Output

    if not name:
        return None
    path = Path(name)
    if path.suffix.lower() in (".xls", ".xlsx"):
        raise click.BadParameter("the output is no workbook, so give it another ending, such as .csv.")
    is_folder = name.endswith(("/", os.sep)) or path.is_dir()
    if is_folder and not folders:
        raise click.BadParameter(f"{name} is a folder. Name a file.")
    output = Output(path, kind, force=context.meta["force"], is_folder=is_folder)
    if output.objection:
        raise click.BadParameter(output.objection)
    return output


def _file_option(kind: str, *names: str, help: str, folders: bool = False) -> Callable:
    return click.option(*names, type=click.Path(), callback=partial(_as_output, kind, folders), help=help)


def _output_option(kind: str, help: str, *, folders: bool = False) -> Callable:
    return _options(_file_option(kind, "--output", "-o", help=help, folders=folders), force_option)


def _set_option(example: str) -> Callable:
    return click.option("--set", "assignments", multiple=True, metavar="KEY=VALUE", help=f"A setting, as in {example}.")


def _shared_flag(*names: str, help: str) -> Callable:
    """Return a flag whose value goes into the context's `meta` instead of to the command."""

    def note(context: click.Context, flag: click.Parameter, value: bool) -> None:
        context.meta[str(flag.name)] = value

    return click.option(*names, is_flag=True, is_eager=True, expose_value=False, callback=note, help=help)


json_option = _shared_flag("--json", help="Print one JSON object.")
force_option = _shared_flag("--force", help="Replace an output file even if it was edited, or is not aacpipe's.")
quiet_option = click.option("--quiet", "-q", is_flag=True, help="Show warnings, but no progress.")
jobs_option = click.option(
    "--jobs", "-j", type=click.IntRange(1), help="Processes that decode audio. [default: all cores]"
)
device_option = click.option("--device", default="auto", show_default=True, help="cpu, cuda, cuda:N or mps.")
runs_option = click.option(
    "--run", "runs", multiple=True, required=True, help="A run's name or path, or an export. Several make an ensemble."
)
shown_runs_option = click.option(
    "--run", "runs", multiple=True, help="A run or an export. Can be repeated. [default: all runs]"
)
_datasets = partial(click.argument, "datasets", type=EXISTING, nargs=-1)
required_datasets, optional_datasets = _datasets(metavar="DATASET...", required=True), _datasets(metavar="[DATASET]...")
split_option = click.option("--split", help="[default: the test split]")
predictions_option = _output_option("captions", "Write file_name,caption_predicted rows here.")
clip_scores_option = _file_option("scores", "--per-clip", help="Write each clip's scores to this CSV file.")
artifacts_option = click.option(
    "--artifacts",
    "workspace",
    type=FOLDER,
    default="artifacts",
    show_default=True,
    callback=_as_workspace,
    help="Where results are kept.",
)
language_options = _options(
    click.option("--source-language", metavar="SUFFIX", help="Of parallel text: from which files. [default: en]"),
    click.option("--target-language", metavar="SUFFIX", help="And to which, if there are several."),
)
table_options = _options(
    click.option("--name-column", help="The column of file names, if it can't be guessed."),
    click.option("--caption-column", "caption_columns", multiple=True, help="A column of captions. Can be repeated."),
    click.option("--split-column", help="The column of split names."),
    click.option("--keyword-column", help="The column of keywords."),
    click.option("--label-column", help="The column of labels, such as classes or species."),
    click.option("--group-column", metavar="NAME", help="The column that says which clips come from one recording."),
    click.option(
        "--group-pattern", metavar="REGEX", help="Or a pattern that captures the recording in a name, as in '(\\d+)-'."
    ),
    click.option("--whole-files", is_flag=True, help="Ignore a table's times, because its files are already cut."),
    click.option(
        "--partial",
        "is_partly_marked",
        is_flag=True,
        help="The marking is partial: unmarked stretches and [unsure] rows may hold the labelled sounds too.",
    ),
    click.option(
        "--audio-dir",
        type=click.Path(exists=True, file_okay=False, path_type=Path),
        callback=lambda _, __, folder: folder and str(folder.absolute()),
        help="Where the audio is.",
    ),
    click.option(
        "--blacklist",
        "blacklists",
        type=EXISTING_FILE,
        multiple=True,
        callback=lambda _, __, files: tuple(str(file.absolute()) for file in files),
        help="A file of clips to leave out, such as WavCaps'. Can be repeated.",
    ),
    language_options,
    _as_table,
)
schedule_options = _options(
    _set_option("training.batch_size=16"),
    click.option("--max-steps", type=click.IntRange(1), help="Stop at this step for now. The schedule stays as it is."),
    click.option("--restart", is_flag=True, help="Start anew, keeping the earlier run under another name."),
    device_option,
)
preset_options = _options(
    click.option(
        "--preset",
        help="For captions compact, pretrained, or model1 to model6; else cfe-speech, cfe-translation or cfe-latex. "
        "[default: model1, or the cfe preset that suits the dataset]",
    ),
    click.option("--name", help="What to start or resume. [default: the preset's name]"),
    click.option("--config", "config_file", type=EXISTING_FILE, help="A TOML file of settings to lay over the preset."),
    click.option("--seed", type=int, help="Short for --set training.seed=N."),
    click.option(
        "--features", metavar="KIND", help="Short for --set features.kind=KIND: hf:MODEL, onnx:FILE or npy:FOLDER."
    ),
    click.option("--init", metavar="RUN", help="Fine-tune this run or export, as RUN-tuned unless --name is given."),
    click.option(
        "--weight",
        "weights",
        multiple=True,
        metavar="DATASET=N",
        help="Draw each clip of one of several datasets N times as often.",
    ),
)
caption_options = _options(
    _output_option(
        "captions",
        "A .csv, .json, .srt or .vtt file to write, or FOLDER/ for a file of each new or changed input.",
        folders=True,
    ),
    click.option(
        "--format",
        type=click.Choice(["text", "json", "csv", "srt", "vtt", "audacity", "raven"], case_sensitive=False),
        help="[default: by the ending of -o; for a folder, csv; without -o, text]",
    ),
    click.option("--timestamps", is_flag=True, help="Take long recordings part by part. Subtitles imply it."),
    click.option("--window", type=float, metavar="SECONDS", help="The length of a part. [default: a training clip's]"),
    click.option("--alternatives", type=click.IntRange(0, 100), default=0, metavar="N", help="Show the N best texts."),
)
event_options = _options(
    click.option(
        "--threshold",
        "thresholds",
        multiple=True,
        metavar="[LABEL=]P",
        help="The score from which a label is an event. Repeatable. [default: each label's own]",
    ),
    click.option("--min-duration", type=float, metavar="SECONDS", help="Leave out shorter events. [default: 0.2]"),
)
official_options = _options(
    click.option("--meteor", is_flag=True, help="Add METEOR (needs Java and the extra java-metrics)."),
    click.option("--spice", is_flag=True, help="Add SPICE and SPIDEr (also needs `download spice` and Java 8 or 11)."),
    click.option("--java", help="The Java program or home to use."),
    click.option(
        "--sbert", metavar="MODEL", help="Add the similarity by this sentence model (needs the extra semantic)."
    ),
    click.option("--fense", is_flag=True, help="Add FENSE, and with --spice SPIDEr-FL (also needs `download fense`)."),
    _as_official,
)
model_options = _options(runs_option, device_option, _set_option("beam=3"))
score_options = _options(
    language_options,
    _as_table,
    official_options,
    click.option(
        "--task",
        type=click.Choice(["captioning", "speech", "translation", "latex"]),
        help="Which decides the metrics. [default: a dataset's own; for a table, captioning]",
    ),
    click.option("--split", help="Of a dataset as REFERENCES. [default: the test split]"),
    click.option("--partial", is_flag=True, help="Leave out clips that have no prediction."),
    click.option("--seed", type=click.IntRange(0), default=0, help="Seeds the resampling."),
)


def _show(result: Any, *, failed: object = False) -> None:
    """Print a command's result, and end with the exit code 1 if anything `failed`."""
    if click.get_current_context().meta.pop("json"):  # popped, so that a later error adds no second object
        click.echo(json.dumps(result.as_json() if hasattr(result, "as_json") else asdict(result)))
    else:
        click.echo(result.describe())
    if failed:
        raise SystemExit(1)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="aacpipe")
@quiet_option
@click.pass_context
def main(context: click.Context, quiet: bool) -> None:
    """Turn a folder of captioned audio into a model that describes sounds in words.

    Start with `aacpipe demo`, then `aacpipe run DATASET --preset compact`.
    """
    from .pipeline.base.progress import log_to_stderr

    atexit.register(gc.freeze)  # or Python spends half a second on torch's objects before it ends
    context.call_on_close(partial(gc.set_threshold, *gc.get_threshold()))
    gc.set_threshold(50_000)  # a large dataset is millions of objects, and none of them is in a cycle
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # no file name or caption is unprintable
    context.with_resource(log_to_stderr(logging.WARNING if quiet else logging.INFO))
    earlier = signal.signal(signal.SIGTERM, signal.default_int_handler)  # a scheduler's stop is as gentle as Ctrl-C
    context.call_on_close(lambda: signal.signal(signal.SIGTERM, earlier))


@main.command(json=False)
@device_option
def demo(**options: Any) -> None:
    """Run every stage on a small synthetic dataset, offline."""
    from .model.commands.run import demo

    _show(demo(**options))


@main.command()
@required_datasets
@preset_options
@schedule_options
@click.option("--seeds", type=click.IntRange(1), metavar="N", help="Train N runs, as NAME-seed0 and so on.")
@jobs_option
@table_options
def run(workspace: Workspace, datasets: Sequence[Path], table: TableOptions, **options: Any) -> None:
    """Do whatever is stale: extract, build-vocab, train, evaluate. Several datasets are trained on together."""
    from .model.commands.run import run_stages

    request = _train_request(options)
    _show(run_stages(workspace, request.dataset(workspace, datasets, table), request, **options))


@main.command(artifacts=False)
@required_datasets
@_output_option("findings", "Write all findings to this CSV file.")
@click.option("--features", metavar="npy:FOLDER", help="Check your own embeddings in place of the audio.")
@jobs_option
@table_options
def check(datasets: Sequence[Path], table: TableOptions, **options: Any) -> None:
    """Report what is wrong with a dataset, or with several that are to be trained on together."""
    from .pipeline.corpora.reading import read_corpus
    from .pipeline.stages.check import check

    result = check([read_corpus(path, table) for path in datasets], **options)
    _show(result, failed=result.serious)


@main.command()
@click.argument("dataset", type=EXISTING)
@click.argument("folder", metavar="OUT", type=FOLDER)
@click.option("--phrases", type=EXISTING_FILE, help="A table of label,phrase rows. [default: OUT/phrases.csv]")
@click.option(
    "--other",
    type=EXISTING,
    multiple=True,
    metavar="FOLDER",
    help="Audio that holds none of the labels, such as a site's ambience. Can be repeated.",
)
@click.option(
    "--scenes", type=click.IntRange(1), help="In all splits together. [default: 3 for each sound, from 2,000 to 3,000]"
)
@click.option("--seed", type=click.IntRange(0), default=0, help="Another seed gives other scenes.")
@click.option("--force", is_flag=True, help="Replace OUT's captions even if they were edited.")
@jobs_option
@table_options
def compose(dataset: Path, table: TableOptions, workspace: Workspace, **options: Any) -> None:
    """Mix labelled sounds into scenes with captions, as a dataset in the folder OUT."""
    from .pipeline.compose.compose import ComposeRequest, compose

    _show(compose(workspace, workspace.dataset([dataset], table), ComposeRequest(**options)))


@main.command()
@optional_datasets
@click.option(
    "--features",
    "kind",
    help="logmel-hpss, hf:MODEL or onnx:FILE for a pretrained encoder, npy:FOLDER for your own embeddings, "
    "speech-mel, speech-spectrogram, text or image. [default: the dataset's usual]",
)
@_set_option("n_mels=128")
@jobs_option
@click.option("--scheduler", metavar="ADDRESS", help="Spread the work over this Dask cluster.")
@click.option("--verify", is_flag=True, help="Read all files and stored features again, and redo what is wrong.")
@device_option
@table_options
def extract(datasets: Sequence[Path], table: TableOptions, workspace: Workspace, **options: Any) -> None:
    """Compute features for the clips that have none yet. DATASET defaults to the last one used."""
    from .pipeline.stages.extract import ExtractRequest, extract_for_training, require_some_input
    from .pipeline.workspace.workspace import Workspace

    request = ExtractRequest(**options)
    dataset = Workspace(workspace.root, reread=request.verify).dataset(datasets, table)
    result = extract_for_training(dataset, request.settings(dataset), request)
    _show(result, failed=result.failed)
    require_some_input(result, dataset)


@main.command("build-vocab")
@optional_datasets
@_set_option("min_word_count=1")
@table_options
def build_vocab(workspace: Workspace, datasets: Sequence[Path], table: TableOptions, **options: Any) -> None:
    """Build vocabularies and sampling weights from text. DATASET defaults to the last one used."""
    from .pipeline.stages.build_vocab import asked_text_settings, build_vocab

    dataset = workspace.dataset(datasets, table)
    _show(build_vocab(dataset, asked_text_settings(dataset, **options)))


@main.command()
@optional_datasets
@preset_options
@schedule_options
def train(datasets: Sequence[Path], workspace: Workspace, **options: Any) -> None:
    """Train a model from the artifacts, or resume one. DATASET defaults to the run's own, or the last one used."""
    from .model.commands.train import train
    from .model.training.group import Group

    request = _train_request(options)
    result = train(request.plan(workspace, request.dataset(workspace, datasets)))
    if Group.from_environment().is_leader:
        _show(result)


@main.command()
@click.argument("audio", type=click.Path(exists=True, allow_dash=True, path_type=Path), nargs=-1, required=True)
@caption_options
@click.option("--events", is_flag=True, help="Find each sound, with its start and end, and leave out the quiet.")
@click.option("--labels", is_flag=True, help="Add each label's score. With --events, give a row for each label heard.")
@click.option("--confidence", is_flag=True, help="Show about what share of such captions is right.")
@click.option(
    "--min-confidence",
    type=float,
    metavar="P",
    help="Below this, write [unsure]; 0 always guesses. [default: the model's own]",
)
@event_options
@click.option("--least-sure-first", is_flag=True, help="Sort by confidence, and show it.")
@click.option("--keywords", type=click.IntRange(0), default=0, metavar="N", help="Show the N likeliest keywords.")
@jobs_option
@model_options
def caption(workspace: Workspace, audio: Sequence[Path], jobs: int | None, **options: Any) -> None:
    """Describe audio files, all those in folders, or - for standard input."""
    from .model.commands.caption import caption_files
    from .model.commands.caption_formats import CaptionRequest
    from .model.listening.model import load_with

    loading = options.pop("runs"), options.pop("device"), options.pop("assignments")
    request, model = CaptionRequest.of(**options), load_with(workspace, *loading)
    model.require_audio()
    result = caption_files(model, audio, request, jobs)
    _show(result, failed=result["failed"])


@main.command()
@click.argument("arguments", metavar="[QUERY] AUDIO...", nargs=-1, required=True)
@click.option(
    "--like",
    multiple=True,
    metavar="AUDIO",
    help="Rank by likeness to this file, or to some seconds of it, as in dawn.wav@75-80. Can be repeated.",
)
@_output_option("hits", "A .csv or .json file to write.")
@click.option("--top", type=click.IntRange(1), default=10, show_default=True, metavar="N", help="How many to show.")
@jobs_option
@runs_option
@device_option
def search(runs: Sequence[str], device: str, workspace: Workspace, **options: Any) -> None:
    """Rank clips, and the moments of long recordings, by a phrase or by their likeness to an example."""
    from .model.commands.search import search_files
    from .model.listening.model import load_with

    result = search_files(load_with(workspace, runs, device), **options)
    _show(result, failed=result["failed"])


@main.command()
@click.argument("inputs", nargs=-1, required=True)
@caption_options
@jobs_option
@model_options
def predict(workspace: Workspace, inputs: Sequence[str], jobs: int | None, **options: Any) -> None:
    """Transcribe speech, translate text, or read formulas.

    INPUTS are audio files or images, or folders of them. For translation they are sentences, files of lines, or -
    for standard input.
    """
    from .model.commands.caption import predict
    from .model.commands.caption_formats import CaptionRequest
    from .model.listening.model import load_with

    loading = options.pop("runs"), options.pop("device"), options.pop("assignments")
    request, model = CaptionRequest.of(**options, otherwise="text"), load_with(workspace, *loading)
    result = predict(model, inputs, request, jobs)
    _show(result, failed=result["failed"])


@main.command()
@optional_datasets
@model_options
@official_options
@split_option
@clip_scores_option
@predictions_option
@click.option("--events", is_flag=True, help="Find the events of whole tapes, and score them against the label tracks.")
@event_options
@jobs_option
@table_options
def evaluate(
    datasets: Sequence[Path],
    table: TableOptions,
    runs: Sequence[str],
    workspace: Workspace,
    events: bool,
    **options: Any,
) -> None:
    """Score a model against a split's labels and captions. DATASET defaults to the last one used."""
    from .model.commands.evaluate import evaluate
    from .model.commands.evaluating import EvaluateRequest
    from .model.listening.event_options import EventOptions
    from .model.runs.choice import dataset_to_score

    of_events = EventOptions.of(events, None, options.pop("thresholds"), options.pop("min_duration"))
    request = EvaluateRequest(**options, event_options=of_events)
    dataset = dataset_to_score(workspace, runs, datasets, table)
    if events:
        from .model.commands.evaluate_events import evaluate_events  # stored features need no audio package

        _show(evaluate_events(workspace, runs, dataset, request))
    else:
        _show(evaluate(workspace, runs, dataset, request))


@main.command()
@optional_datasets
@shown_runs_option
@_output_option("report", "[default: report.html in the artifacts]")
@click.option(
    "--audio",
    type=click.Choice(["auto", "embed", "link", "none"]),
    default="auto",
    help="Put the sound into the page, or link to its files. [default: embed up to an hour]",
)
@split_option
@jobs_option
@device_option
def report(datasets: Sequence[Path], workspace: Workspace, **options: Any) -> None:
    """Write one offline HTML page with curves, scores and every clip. DATASET defaults to the last one used."""
    from .model.report.page import ReportRequest, write_report
    from .model.runs.choice import dataset_to_score

    request = ReportRequest(**options)
    _show(write_report(workspace, dataset_to_score(workspace, request.runs, datasets), request))


@main.command()
@runs_option
@click.option("--output", "-o", type=FOLDER, help="The folder to write. [default: exports/RUN in the artifacts]")
@device_option
def export(**options: Any) -> None:
    """Write a run or an ensemble as one portable folder, with a model card."""
    from .model.commands.export import export

    _show(export(**options))


@main.command()
@optional_datasets
def status(datasets: Sequence[Path], workspace: Workspace) -> None:
    """Show which stages are fresh, and why the others are not. DATASET defaults to the last one used."""
    from .model.commands.status import status

    _show(status(workspace, workspace.dataset(datasets)))


@main.command(artifacts=False)
@click.argument("predictions", type=EXISTING_FILE)
@click.argument("references", type=EXISTING)
@score_options
@clip_scores_option
@force_option
def score(predictions: Path, per_clip: Output | None, **options: Any) -> None:
    """Score any system's predictions against a table, a file of lines or a dataset."""
    from .model.commands.score import ScoreRequest, score_files

    _show(score_files(predictions, ScoreRequest(**options), per_clip))


@main.command()
@click.argument("a")
@click.argument("b")
@click.argument("references", type=EXISTING, required=False)
@score_options
@click.option("--trials", type=click.IntRange(1), default=10_000, show_default=True, help="Random swaps to try.")
@device_option
def compare(workspace: Workspace, a: str, b: str, **options: Any) -> None:
    """Test whether two systems really differ in score. Each is a run, or a file to hold against REFERENCES."""
    from .model.commands.score import ScoreRequest, compare

    _show(compare(workspace, a, b, ScoreRequest(**options)))


@main.command()
@optional_datasets
@official_options
@shown_runs_option
@click.option(
    "--format",
    type=click.Choice(["text", "csv", "markdown", "latex", "json"], case_sensitive=False),
    help="[default: by the ending of -o, or text]",
)
@_output_option("results", "A .csv, .md, .tex or .json file to write.")
@split_option
@device_option
def results(output: Output | None, **options: Any) -> None:
    """Show runs side by side, with seeds folded into mean ± deviation. DATASET defaults to each run's own."""
    from .model.commands.evaluating import EvaluateRequest
    from .model.commands.results import results

    _show(results(request=_take(EvaluateRequest, options), output=output, **options))


@main.command()
@optional_datasets
@preset_options
@_set_option("training.epochs=3")
@device_option
@click.option("--space", "space_file", type=EXISTING_FILE, required=True, help="A TOML file of the settings to vary.")
@click.option("--trials", type=click.IntRange(1), default=30, show_default=True, help="In all, with earlier ones.")
@click.option("--minutes", type=click.FloatRange(0, 1e6, min_open=True), default=10.0, help="Of each. [default: 10]")
@_output_option("settings", "[default: tunings/NAME/best.toml in the artifacts]")
@jobs_option
@table_options
def tune(**options: Any) -> None:
    """Search settings at random, and write the best as a config. With DATASET, do the earlier stages first."""
    from .model.commands.tune import tune

    _show(tune(request=_train_request(options), **options))


@main.command()
@click.argument("recipe")
@click.argument("dataset", type=EXISTING)
@click.option("--name", help="A prefix for the members' names.")
@schedule_options
@official_options
@click.option("--form", "forms", multiple=True, help="Lay this form over every member: short or pooled.")
@split_option
@predictions_option
@jobs_option
@table_options
def recipe(workspace: Workspace, dataset: Path, table: TableOptions, **options: Any) -> None:
    """Train and score one of the paper's ensembles: table1, or submission1 to submission4."""
    from .model.commands.recipe import follow_recipe

    _show(follow_recipe(workspace, workspace.dataset([dataset], table), _train_request(options), **options))


@main.command(artifacts=False)
@click.argument("name", required=False)
def preset(name: str | None) -> None:
    """Print all settings of a preset, as a file for --config. Without NAME, list the presets."""
    from .model.config.preset_files import shown_preset

    _show(shown_preset(name))


@main.command(json=False)
@click.option("--yes", "-y", is_flag=True, help="Don't ask.")
@click.option("--dry-run", is_flag=True, help="Only show what would go.")
def prune(yes: bool, dry_run: bool, workspace: Workspace) -> None:
    """Show the stored features that nothing refers to, and free them."""
    from .model.commands.prune import prune

    def approve(listing: str) -> bool:
        click.echo(listing)
        return not dry_run and (yes or (sys.stdin.isatty() and click.confirm("Delete this?", err=True)))

    click.echo(prune(workspace, approve))


@main.command(json=False, artifacts=False)
@click.argument("name")
@click.argument("folder", type=FOLDER, required=False)
@click.option("--version", default="", help="Clotho's: 2.1 or 1. [default: 2.1]")
@click.option("--split", "splits", multiple=True, help="Only this split. Can be repeated.")
@click.option("--mirror", default="", metavar="URL", help="A server with the same paths as the original.")
def download(name: str, folder: Path | None, version: str, splits: Sequence[str], mirror: str) -> None:
    """Fetch `clotho` into FOLDER, or `spice` or `fense` into your cache."""
    from .pipeline.downloads.catalogue import download

    click.echo(f"Ready in {download(name, folder, version=version, splits=splits, mirror=mirror)}.")
