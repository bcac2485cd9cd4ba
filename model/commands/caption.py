"""The `caption`, `predict` and `search` commands, which apply a model to the user's own files."""

import logging
import os
import re
import sys
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from pathlib import Path

from ...pipeline.base.errors import AacpipeError, InputError
from ...pipeline.base.progress import progress_bar, with_progress
from ...pipeline.base.records import Result
from ...pipeline.base.wording import counted, first_few
from ...pipeline.base.workers import for_each_file
from ...pipeline.tables.problems import Problem, report_once, scratch_list
from ...pipeline.tables.table import escaped
from ...pipeline.tables.text_files import lines_of, read_lines
from ..inference.captioner import Captioner, ClipFeatures
from ..inference.descriptions import NOTHING, Description, Segment
from ..listening.inputs import name_files, with_pipes_copied
from ..listening.model import Model
from ..listening.search import search
from .caption_formats import OF_ONE_RECORDING, CaptionRequest, Captions, clock

log = logging.getLogger(__name__)

_LONG_SECONDS = 60  # worth a hint at --timestamps
_LIKE_A_PATH = re.compile(r"\S*(\.[a-z]{2,6}|/\S*\w)")

Outcomes = Iterator[tuple[Path, Sequence[Description] | str]]  # each file's descriptions, or the cause of its failure


def caption_files(captioner: Captioner, inputs: Sequence[Path], request: CaptionRequest, jobs: int | None) -> Result:
    """Describe each file. One that can't be read fails alone."""
    names = name_files(inputs, captioner.feature_settings[0])
    if request.format in OF_ONE_RECORDING and len(names) > 1:
        what = "A label track is" if request.format == "audacity" else "Subtitles are"
        raise AacpipeError(f"{what} for one recording, not {len(names):,}. For several, use --format json.")
    if request.labels:
        captioner.require_labels()
    if request.detail.needs_confidence:
        captioner.warn_unless_calibrated()
    described: dict[str, Sequence[Description]] = {}
    failures: dict[str, str] = {}
    with with_pipes_copied(names) as names:
        paths = list(names)
        outcomes = _in_segments(captioner, paths, request) if request.timed else _whole(captioner, paths, request, jobs)
        try:
            for path, outcome in outcomes:
                if isinstance(outcome, str):
                    failures[names[path]] = outcome
                else:
                    described[names[path]] = outcome
        except KeyboardInterrupt:  # the output is left alone: it may hold a whole earlier result
            if described and (kept := scratch_list(*Captions(described, {}, request).as_table())):
                log.warning("The %s so far are in %s.", counted(sum(map(len, described.values())), "caption"), kept)
            raise

    described = {name: described[name] for name in names.values() if name in described}  # workers finish in any order
    if request.events and (quiet := [name for name in described if not described[name]]):
        what = "No label is heard" if request.labels else "Nothing sounds"
        log.info("%s in %s:\n%s", what, counted(len(quiet), "recording"), first_few(quiet))
    result = _delivered(Captions(described, failures, request, is_calibrated=captioner.is_calibrated), captioner)
    if failures:
        problems = [Problem("", name, cause) for name, cause in sorted(failures.items())]
        report_once(captioner.task.unusable(len(problems), "file"), problems)
    return result


def _delivered(captions: Captions, captioner: Captioner) -> Result:
    """Write the captions to the output file, if there is one, and return what is to be printed."""
    if not captions.described:  # an empty result must not replace an earlier one
        return Result(captions.as_json())
    if output := captions.request.output:
        captions.write(output)
        noun = "event" if captions.request.is_by_label else captioner.task.label
        count = counted(sum(map(len, captions.described.values())), noun)
        return Result(captions.as_json(), f"Wrote {count} to {output.path}.")
    return Result(captions.as_json(), captions.as_text().removesuffix("\n"))


def _whole(captioner: Captioner, paths: list[Path], request: CaptionRequest, jobs: int | None) -> Outcomes:
    """Describe each file as a whole, in batches."""
    waiting: deque[Path] = deque()
    failed, long = [], []
    kinds, extractors = captioner.feature_settings, captioner.extractors()

    def readable() -> Iterator[ClipFeatures]:
        outcomes = for_each_file(extractors.from_file, paths, jobs or extractors.usual_jobs)
        for path, features, problem, _ in with_progress(outcomes, "Decoding", len(paths), unit=captioner.task.item):
            if features is None:
                failed.append((path, problem))
                continue
            if not captioner.takes_arrays and len(features[kinds[0]]) * kinds[0].seconds_a_frame > _LONG_SECONDS:
                long.append(path)
            waiting.append(path)
            yield features

    for description in captioner.describe_features(readable(), request.detail):
        yield waiting.popleft(), [description]
    yield from failed
    if long:
        log.warning("%s is long for one caption. --events or --timestamps describes it part by part.", long[0])


def _in_segments(captioner: Captioner, paths: list[Path], request: CaptionRequest) -> Outcomes:
    """Describe each recording part by part. Ctrl-C still yields the segments that are done."""
    from ..listening.events import by_label, find_events
    from ..listening.timeline import in_windows

    def segments_of(path: Path) -> Iterable[Segment]:
        if not request.events:
            return in_windows(captioner, path, request.options.window, request.detail)
        found = find_events(captioner, path, request.detail, request.options).segments
        return by_label(captioner, found) if request.labels else found

    with progress_bar("Captioning", None, unit="segment") as bar:
        for number, path in enumerate(paths, start=1):
            segments: list[Description] = []
            try:
                for segment in segments_of(path):
                    segments.append(segment)
                    bar.set_postfix_str(f"recording {number} of {len(paths)}, at {segment.end:,.0f} s", refresh=False)
                    bar.update()
            except InputError as error:
                yield path, error.cause
            except KeyboardInterrupt:
                yield path, segments
                raise
            else:
                yield path, segments


def predict(captioner: Captioner, inputs: Sequence[str], request: CaptionRequest, jobs: int | None) -> Result:
    """Apply a model of any task to files or, for translation, to sentences."""
    if request.timed:
        captioner.require_audio()
    if captioner.task.medium == "text":
        return _translate(captioner, _sentences(inputs), request)
    for argument in inputs:
        if argument != "-" and not _exists(argument):
            raise AacpipeError(f"There is no file or folder '{argument}'. This model reads {captioner.task.inputs}.")
    return caption_files(captioner, list(map(Path, inputs)), request, jobs)


def _translate(captioner: Captioner, sentences: Sequence[str], request: CaptionRequest) -> Result:
    """Translate line by line. An empty line gets an empty one, so that the lines keep their numbers."""
    if not any(sentences):
        raise AacpipeError("There is no text to translate: the input is empty.")
    if empty := [f"line {number}" for number, sentence in enumerate(sentences, start=1) if not sentence]:
        log.warning("Leaving %s empty:\n%s", counted(len(empty), "empty line"), first_few(empty))
    translations = captioner.describe_features(map(captioner.features_of, filter(None, sentences)), request.detail)
    numbered = enumerate(with_progress(sentences, "Translating", len(sentences), unit="sentence"), start=1)
    described = {str(number): [next(translations) if sentence else NOTHING] for number, sentence in numbered}
    return _delivered(Captions(described, {}, request, named=False), captioner)


def _sentences(inputs: Sequence[str]) -> list[str]:
    sentences = []
    for argument in inputs:
        if argument == "-":
            sentences += lines_of(Path("standard input"), sys.stdin.buffer.read())
        elif _exists(argument) and not Path(argument).is_dir():
            sentences += read_lines(Path(argument))
        elif _exists(argument) or _LIKE_A_PATH.fullmatch(argument):
            raise AacpipeError(
                f"There is no file of text {argument}. To translate those very characters, pipe them to `predict -`."
            )
        else:
            sentences += lines_of(Path("the command line"), os.fsencode(argument)) or [""]
    return sentences


def _exists(argument: str) -> bool:
    return os.path.exists(argument)  # noqa: PTH110 (pathlib raises at a sentence that is too long for a name)


def search_files(model: Model, query: str, audio: Sequence[Path], top: int, jobs: int | None) -> Result:
    ranking = search(model, model.artifacts, query, audio, top=top, jobs=jobs)
    rows = ((hit.name, clock(hit.start, "."), clock(hit.end, "."), f"{hit.score:.3f}") for hit in ranking.hits)
    return Result(asdict(ranking), "\n".join("\t".join(map(escaped, row)) for row in rows))
