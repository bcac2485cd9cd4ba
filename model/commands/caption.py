"""The `caption` command: files and folders in, captions for each recording out."""

import logging
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ...pipeline.base.errors import AacpipeError, InputError
from ...pipeline.base.progress import progress_bar, with_progress
from ...pipeline.base.tasks import Task
from ...pipeline.base.wording import counted
from ...pipeline.base.workers import for_each_file
from ...pipeline.corpora.audio_files import find_audio
from ...pipeline.corpora.im2latex import find_images
from ...pipeline.features.extractors import suitable_jobs
from ...pipeline.tables.problems import Problem, report_once, scratch_list
from ..inference.captioner import Captioner, ClipFeatures
from ..inference.descriptions import Description
from .caption_formats import SUBTITLES, CaptionRequest, Captions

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
    task = captioner.task
    names = name_files(inputs, task)
    if request.format in SUBTITLES and len(names) > 1:
        raise AacpipeError(f"Subtitles are for one recording, not {len(names):,}. For several, use --format json.")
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

    captions = Captions({name: described[path] for path, name in names.items() if path in described}, failures, request)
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
    kinds = captioner.feature_settings

    def readable() -> Iterator[ClipFeatures]:
        outcomes = for_each_file(captioner.file_reader(), paths, suitable_jobs(kinds, jobs))
        for path, features, problem, _ in with_progress(outcomes, "Decoding", len(paths), unit=captioner.task.item):
            if features is None:
                failed.append((path, problem))
                continue
            if len(features[kinds[0]]) * kinds[0].seconds_a_frame > _LONG_SECONDS:
                long.append(path)
            waiting.append(path)
            yield features

    for description in captioner.describe(readable(), request.detail):
        yield waiting.popleft(), [description]
    yield from failed
    if long:
        log.warning("%s is long for one caption. --timestamps describes it part by part.", long[0])


def _in_segments(
    captioner: Captioner, paths: list[Path], request: CaptionRequest
) -> Iterator[tuple[Path, Sequence[Description] | str]]:
    """The same for segments. Ctrl-C still yields those that are done."""
    with progress_bar("Captioning", None, unit="segment") as bar:
        for number, path in enumerate(paths, start=1):
            segments: list[Description] = []
            try:
                for segment in captioner.segments(path, request.window, request.detail):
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


def name_files(inputs: Sequence[Path], task: Task) -> dict[Path, str]:
    """A file goes by its name, and one in a folder by its path there. If two would share a name, all go by path."""
    names = {}
    for given in inputs:
        if not given.is_dir():
            names[given] = given.name
            continue
        found = [path.relative_to(given) for path in (find_images if task.medium == "image" else find_audio)(given)]
        if not found:
            raise AacpipeError(f"{given} holds no {task.medium} files.")
        names |= {given / path: path.as_posix() for path in found}
    return names if len(set(names.values())) == len(names) else {path: path.as_posix() for path in names}
