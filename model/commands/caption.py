"""The `caption` and `predict` commands, which apply a model to the user's own files."""

import logging
import os
import re
import sys
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from ...pipeline.base.atomic import sole_writer
from ...pipeline.base.errors import AacpipeError, InputError
from ...pipeline.base.paths import exists
from ...pipeline.base.progress import progress_bar, with_progress
from ...pipeline.base.records import Result
from ...pipeline.base.wording import counted, first_few
from ...pipeline.base.workers import for_each_file
from ...pipeline.tables.problems import Problem, report_once, scratch_list
from ...pipeline.tables.text_files import lines_of, read_lines
from ..inference.captioner import Captioner, ClipFeatures
from ..inference.descriptions import NOTHING, Description, Segment
from ..listening.inputs import name_files, with_pipes_copied
from ..listening.model import Model
from .caption_file import CaptionFile
from .caption_folder import CaptionFolder, records_of
from .caption_formats import OF_ONE_RECORDING, CaptionRequest, Captions
from .raven import Recording

log = logging.getLogger(__name__)

_LONG_SECONDS = 60  # worth a hint at --timestamps
_LIKE_A_PATH = re.compile(r"\S*(\.[a-z]{2,6}|/\S*\w)")


class Outcome(NamedTuple):
    """What has come of one file."""

    path: Path
    descriptions: Sequence[Description] = ()
    failure: str = ""  # its cause
    seconds: float = 0  # of a recording that was described in segments
    is_whole: bool = True  # or else Ctrl-C came within it


def caption_files(model: Model, inputs: Sequence[Path], request: CaptionRequest, jobs: int | None) -> Result:
    """Describe each file. One that can't be read fails alone."""
    names, output = name_files(inputs, model.feature_settings[0]), request.output
    if request.labels:
        model.require_labels()
    if request.detail.needs_confidence:
        model.warn_unless_calibrated()
    blank = Captions({}, {}, request, is_calibrated=model.is_calibrated, labels=model.labels)
    if output and output.is_folder:
        with sole_writer(records_of(output.path), wait=False):
            return _into_folder(model, CaptionFolder(output, model, request, names), blank, jobs)
    if request.format in OF_ONE_RECORDING and len(names) > 1:
        what = "A label track is" if request.format == "audacity" else "Subtitles are"
        raise AacpipeError(f"{what} for one recording, not {len(names):,}. -o FOLDER/ writes a file for each.")
    file = CaptionFile(output, blank, names) if output else None
    captions = _all_together(model, file.names if file else names, blank, jobs)
    result = _delivered(captions, model, file)
    _report(model.task.unusable(len(captions.failures), "file"), captions.failures)
    return result


def _into_folder(model: Model, folder: CaptionFolder, blank: Captions, jobs: int | None) -> Result:
    """Write each recording's file as soon as it is described, unless that is up to date."""
    names, is_forced = folder.names, blank.request.output and blank.request.output.force
    stale = [path for path in names if not folder.is_current(path)]
    refusals = {names[path]: cause for path in stale if not is_forced and (cause := folder.objection(path))}
    _report(f"Only --force replaces the results of {counted(len(refusals), 'recording')}", refusals)
    written, failures = [], {}
    for outcome in _outcomes(model, [path for path in stale if names[path] not in refusals], blank.request, jobs):
        path, name = outcome.path, names[outcome.path]
        if outcome.failure:
            failures[name] = outcome.failure
        elif outcome.is_whole:
            written.append(str(folder.write(path, _captions_of({name: outcome}, {name: path}, blank))))
    _report(model.task.unusable(len(failures), "file"), failures)
    summary = {"written": sorted(written), "unchanged": len(names) - len(stale), "failed": refusals | failures}
    return Result(
        summary, f"{folder.path}: {counted(len(written), 'file')} written, {summary['unchanged']:,} unchanged."
    )


def _report(heading: str, causes: Mapping[str, str]) -> None:
    if causes:
        report_once(heading, [Problem("", name, cause) for name, cause in sorted(causes.items())])


def _all_together(model: Model, names: Mapping[Path, str], blank: Captions, jobs: int | None) -> Captions:
    outcomes, paths = dict[str, Outcome](), {name: path for path, name in names.items()}
    with with_pipes_copied(names) as copies:
        try:
            for outcome in _outcomes(model, list(copies), blank.request, jobs):
                outcomes[copies[outcome.path]] = outcome
        except KeyboardInterrupt:  # the output is left alone: it may hold a whole earlier result
            header, rows = _captions_of(outcomes, paths, blank).as_table()
            if rows and (kept := scratch_list(header, rows)):
                log.warning("The %s so far are in %s.", counted(len(rows), "caption"), kept)
            raise
    captions = _captions_of(outcomes, paths, blank)
    if blank.request.events and (quiet := [name for name, events in captions.described.items() if not events]):
        what = "No label is heard" if blank.request.labels else "Nothing sounds"
        log.info("%s in %s:\n%s", what, counted(len(quiet), "recording"), first_few(quiet))
    return captions


def _captions_of(outcomes: Mapping[str, Outcome], paths: Mapping[str, Path], blank: Captions) -> Captions:
    """Gather outcomes in the order of `paths`, since workers finish in any."""
    good = {name: outcomes[name] for name in paths if name in outcomes and not outcomes[name].failure}
    return replace(
        blank,
        described={name: outcome.descriptions for name, outcome in good.items()},
        failures={name: outcome.failure for name, outcome in outcomes.items() if outcome.failure},
        recordings={name: Recording(paths[name], outcome.seconds) for name, outcome in good.items()},
    )


def _delivered(captions: Captions, captioner: Captioner, file: CaptionFile | None) -> Result:
    """Write the captions to the output file, if there is one, and return what is to be printed."""
    if not captions.described:  # an empty result must not replace an earlier one
        return Result(captions.as_json())
    if not file:
        return Result(captions.as_json(), captions.as_text().removesuffix("\n"))
    others = file.write(captions)
    noun = "event" if captions.request.is_by_label else captioner.task.label
    count = counted(sum(map(len, captions.described.values())), noun)
    kept = f", and kept its rows of {counted(others, 'other recording')}" if others else ""
    return Result(captions.as_json(), f"Wrote {count} to {file.path}{kept}.")


def _outcomes(captioner: Captioner, paths: list[Path], request: CaptionRequest, jobs: int | None) -> Iterator[Outcome]:
    return _in_segments(captioner, paths, request) if request.timed else _whole(captioner, paths, request, jobs)


def _whole(captioner: Captioner, paths: list[Path], request: CaptionRequest, jobs: int | None) -> Iterator[Outcome]:
    """Describe each file as a whole, in batches."""
    waiting: deque[Path] = deque()
    failed, long = [], []
    kinds, extractors = captioner.feature_settings, captioner.extractors()

    def readable() -> Iterator[ClipFeatures]:
        outcomes = for_each_file(extractors.from_file, paths, jobs or extractors.usual_jobs)
        for path, features, problem, _ in with_progress(outcomes, "Decoding", len(paths), unit=captioner.task.item):
            if features is None:
                failed.append(Outcome(path, failure=problem))
                continue
            if not captioner.takes_arrays and len(features[kinds[0]]) * kinds[0].seconds_a_frame > _LONG_SECONDS:
                long.append(path)
            waiting.append(path)
            yield features

    for description in captioner.describe_features(readable(), request.detail):
        yield Outcome(waiting.popleft(), [description])
    yield from failed
    if long:
        log.warning("%s is long for one caption. --events or --timestamps describes it part by part.", long[0])


def _in_segments(captioner: Captioner, paths: list[Path], request: CaptionRequest) -> Iterator[Outcome]:
    """Describe each recording part by part. Ctrl-C still yields the segments that are done."""
    from ..listening.events import by_label, find_events
    from ..listening.timeline import in_windows

    with progress_bar("Captioning", len(paths), unit="recording") as bar:
        for path in paths:
            segments: list[Segment] = []
            try:
                if request.events:
                    segments, seconds = find_events(captioner, path, request.detail, request.options)
                else:
                    for segment in in_windows(captioner, path, request.options.window, request.detail):
                        segments.append(segment)
                        bar.set_postfix_str(f"at {segment.end:,.0f} s", refresh=False)
                        bar.update(0)
                    seconds = segments[-1].end
            except InputError as error:
                yield Outcome(path, failure=error.cause)
            except KeyboardInterrupt:
                yield Outcome(path, segments, is_whole=False)
                raise
            else:
                yield Outcome(path, by_label(captioner, segments) if request.is_by_label else segments, seconds=seconds)
            bar.update()


def predict(captioner: Model, inputs: Sequence[str], request: CaptionRequest, jobs: int | None) -> Result:
    """Apply a model of any task to files or, for translation, to sentences."""
    if request.timed:
        captioner.require_audio()
    if captioner.task.medium == "text":
        return _translate(captioner, _sentences(inputs), request)
    for argument in inputs:
        if argument != "-" and not exists(argument):
            raise AacpipeError(f"There is no file or folder '{argument}'. This model reads {captioner.task.inputs}.")
    return caption_files(captioner, list(map(Path, inputs)), request, jobs)


def _translate(captioner: Captioner, sentences: Sequence[str], request: CaptionRequest) -> Result:
    """Translate line by line. An empty line gets an empty one, so that the lines keep their numbers."""
    if request.output and request.output.is_folder:
        raise AacpipeError(f"Translations go to one file, but {request.output.path} is a folder.")
    if not any(sentences):
        raise AacpipeError("There is no text to translate: the input is empty.")
    if empty := [f"line {number}" for number, sentence in enumerate(sentences, start=1) if not sentence]:
        log.warning("Leaving %s empty:\n%s", counted(len(empty), "empty line"), first_few(empty))
    translations = captioner.describe_features(map(captioner.features_of, filter(None, sentences)), request.detail)
    numbered = enumerate(with_progress(sentences, "Translating", len(sentences), unit="sentence"), start=1)
    described = {str(number): [next(translations) if sentence else NOTHING] for number, sentence in numbered}
    captions = Captions(described, {}, request, named=False)
    if not (output := request.output):
        return _delivered(captions, captioner, None)
    output.write(captions.as_bytes(output.path))
    return Result(captions.as_json(), f"Wrote {counted(len(described), captioner.task.label)} to {output.path}.")


def _sentences(inputs: Sequence[str]) -> list[str]:
    sentences = []
    for argument in inputs:
        if argument == "-":
            sentences += lines_of(Path("standard input"), sys.stdin.buffer.read())
        elif exists(argument) and not Path(argument).is_dir():
            sentences += read_lines(Path(argument))
        elif exists(argument) or _LIKE_A_PATH.fullmatch(argument):
            raise AacpipeError(
                f"There is no file of text {argument}. To translate those very characters, pipe them to `predict -`."
            )
        else:
            sentences += lines_of(Path("the command line"), os.fsencode(argument)) or [""]
    return sentences
