"""The `caption` command: files and folders in, captions for each recording out."""

import logging
import os
import re
import sys
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ...pipeline.base.errors import AacpipeError, InputError
from ...pipeline.base.progress import progress_bar, with_progress
from ...pipeline.base.wording import counted, first_few
from ...pipeline.base.workers import for_each_file
from ...pipeline.tables.problems import Problem, report_once, scratch_list
from ...pipeline.tables.text_files import lines_of, read_lines
from ..inference.captioner import Captioner, ClipFeatures
from ..inference.descriptions import NOTHING, Description
from ..listening.inputs import name_files, with_pipes_copied
from .caption_formats import OF_ONE_RECORDING, CaptionRequest, Captions

log = logging.getLogger(__name__)

_LONG_SECONDS = 60  # worth a hint at --timestamps


@dataclass(frozen=True)
class CaptionResult:
    captions: Captions
    request: CaptionRequest  # without `output` if nothing was written
    noun: str

    def as_json(self) -> dict[str, Any]:
        return self.captions.as_json()

    def describe(self) -> str:
        if self.request.output:
            count = sum(map(len, self.captions.described.values()))
            return f"Wrote {counted(count, self.noun)} to {self.request.output.path}."
        return self.captions.as_text(self.request.format if self.captions.described else "text").removesuffix("\n")


def caption_files(
    captioner: Captioner, inputs: Sequence[Path], request: CaptionRequest, *, jobs: int | None = None
) -> CaptionResult:
    """A recording that can't be read fails alone."""
    names = name_files(inputs, captioner.feature_settings[0])
    if request.format in OF_ONE_RECORDING and len(names) > 1:
        what = "A label track is" if request.format == "audacity" else "Subtitles are"
        raise AacpipeError(f"{what} for one recording, not {len(names):,}. For several, use --format json.")
    if request.detail.needs_confidence:
        captioner.warn_unless_calibrated()
    with with_pipes_copied(names) as lasting:
        return _caption(captioner, lasting, request, jobs)


def _caption(captioner: Captioner, names: dict[Path, str], request: CaptionRequest, jobs: int | None) -> CaptionResult:
    task = captioner.task
    described: dict[Path, Sequence[Description]] = {}
    failures: dict[str, str] = {}
    paths = list(names)
    try:
        outcomes = _in_segments(captioner, paths, request) if request.timed else _whole(captioner, paths, request, jobs)
        for path, outcome in outcomes:
            if isinstance(outcome, str):
                failures[names[path]] = outcome
            else:
                described[path] = outcome
    except KeyboardInterrupt:  # the output is left alone: it may hold a whole earlier result
        so_far = Captions({names[path]: own for path, own in described.items()}, {}, request)
        if described and (kept := scratch_list(*so_far.as_table())):
            log.warning("The %s so far are in %s.", counted(sum(map(len, described.values())), "caption"), kept)
        raise

    by_name = {name: described[path] for path, name in names.items() if path in described}
    captions = Captions(by_name, failures, request, is_calibrated=captioner.is_calibrated)
    if request.events and (quiet := [name for name, own in by_name.items() if not own]):
        log.info("Nothing sounds in %s:\n%s", counted(len(quiet), "recording"), first_few(quiet))
    if not described:  # an empty result must not replace an earlier one
        request = replace(request, output=None)
    if request.output:
        captions.write(request.output)
    if failures:
        problems = [Problem("", name, cause) for name, cause in sorted(failures.items())]
        report_once(task.unusable(len(problems), "file"), problems)
    return CaptionResult(captions, request, task.label)


def _whole(
    captioner: Captioner, paths: list[Path], request: CaptionRequest, jobs: int | None
) -> Iterator[tuple[Path, Sequence[Description] | str]]:
    """Yield each recording's description, or the cause of its failure."""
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


def _in_segments(
    captioner: Captioner, paths: list[Path], request: CaptionRequest
) -> Iterator[tuple[Path, Sequence[Description] | str]]:
    """The same for segments. Ctrl-C still yields those that are done."""
    from ..listening.timeline import events, in_windows

    segments_of = events if request.events else in_windows
    with progress_bar("Captioning", None, unit="segment") as bar:
        for number, path in enumerate(paths, start=1):
            segments: list[Description] = []
            try:
                for segment in segments_of(captioner, path, request.window, request.detail):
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


_LIKE_A_PATH = re.compile(r"\S*(\.[a-z]{2,6}|/\S*\w)")


def predict(
    captioner: Captioner, inputs: Sequence[str], request: CaptionRequest, *, jobs: int | None = None
) -> CaptionResult:
    if request.timed:
        captioner.require_audio()
    if captioner.task.medium == "text":
        return _translate(captioner, _sentences(inputs), request)
    if (lost := next((given for given in inputs if given != "-" and not _exists(given)), None)) is not None:
        raise AacpipeError(f"There is no file or folder '{lost}'. This model reads {captioner.task.inputs}.")
    return caption_files(captioner, list(map(Path, inputs)), request, jobs=jobs)


def _translate(captioner: Captioner, sentences: Sequence[str], request: CaptionRequest) -> CaptionResult:
    """The output's lines are numbered as the input's, so an empty line gets an empty one."""
    if not any(sentences):
        raise AacpipeError("There is no text to translate: the input is empty.")
    if empty := [f"line {number}" for number, sentence in enumerate(sentences, start=1) if not sentence]:
        log.warning("Leaving %s empty:\n%s", counted(len(empty), "empty line"), first_few(empty))
    translations = captioner.describe_features(map(captioner.features_of, filter(None, sentences)), request.detail)
    numbered = enumerate(with_progress(sentences, "Translating", len(sentences), unit="sentence"), start=1)
    described = {str(number): [next(translations) if sentence else NOTHING] for number, sentence in numbered}
    captions = Captions(described, {}, request, named=False)
    if request.output:
        captions.write(request.output)
    return CaptionResult(captions, request, captioner.task.label)


def _sentences(inputs: Sequence[str]) -> list[str]:
    sentences = []
    for given in inputs:
        if given == "-":
            sentences += lines_of(Path("standard input"), sys.stdin.buffer.read())
        elif _exists(given) and not Path(given).is_dir():
            sentences += read_lines(Path(given))
        elif _exists(given) or _LIKE_A_PATH.fullmatch(given):
            raise AacpipeError(
                f"There is no file of text {given}. To translate those very characters, pipe them to `predict -`."
            )
        else:
            sentences += lines_of(Path("the command line"), os.fsencode(given)) or [""]
    return sentences


def _exists(given: str) -> bool:
    return os.path.exists(given)  # noqa: PTH110 (pathlib raises at a sentence that is too long for a name)
