"""The `caption` command: files and folders in, a caption for each recording out."""

import logging
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..pipeline.corpora.audio_files import find_audio
from ..pipeline.errors import AacpipeError
from ..pipeline.problems import Problem, report_once, scratch_list
from ..pipeline.progress import progress_bar
from ..pipeline.wording import counted
from ..pipeline.workers import for_each_file
from .decoding.captioner import Captioner, ClipFeatures
from .scoring.files import PREDICTION_COLUMNS, write_predictions

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Captions:
    captions: dict[str, str]  # by name, in the order given
    failures: dict[str, str]  # causes, by name
    saved_to: Path | None

    def as_json(self) -> dict[str, Any]:
        return {"captions": self.captions, "failed": self.failures}

    def describe(self) -> str:
        if self.saved_to:
            return f"Wrote {counted(len(self.captions), 'caption')} to {self.saved_to}."
        return "\n".join(f"{name}\t{caption}" for name, caption in self.captions.items())


def caption_files(
    captioner: Captioner, inputs: Sequence[Path], *, output: Path | None = None, jobs: int | None = None
) -> Captions:
    """A recording that can't be read fails alone."""
    names = name_recordings(inputs)
    captions, failures = {}, {}
    waiting: deque[Path] = deque()

    with progress_bar("Captioning", len(names)) as bar:

        def readable() -> Iterator[ClipFeatures]:
            for path, features, problem in for_each_file(captioner.file_reader(), list(names), jobs):
                bar.update()
                if features is None:
                    failures[names[path]] = problem
                else:
                    waiting.append(path)
                    yield features

        try:
            for caption in captioner.caption_features(readable()):
                captions[waiting.popleft()] = caption
        except KeyboardInterrupt:  # `output` is left alone: it may hold a whole earlier result
            if captions and (kept := scratch_list(PREDICTION_COLUMNS, [(names[p], c) for p, c in captions.items()])):
                log.warning("The %s so far are in %s.", counted(len(captions), "caption"), kept)
            raise

    in_order = {name: captions[path] for path, name in names.items() if path in captions}
    saved_to = output if in_order else None  # an empty result must not replace an earlier one
    if saved_to:
        write_predictions(saved_to, in_order)
    if failures:
        problems = [Problem("", name, cause) for name, cause in sorted(failures.items())]
        report_once(f"Unusable audio in {counted(len(problems), 'file')}", problems)
    return Captions(in_order, failures, saved_to)


def name_recordings(inputs: Sequence[Path]) -> dict[Path, str]:
    """A file goes by its name, and one in a folder by its path there. If two would share a name, all go by path."""
    names = {}
    for given in inputs:
        if not given.is_dir():
            names[given] = given.name
            continue
        found = [path.relative_to(given) for path in find_audio(given)]
        if not found:
            raise AacpipeError(f"{given} holds no audio files.")
        names |= {given / path: path.as_posix() for path in found}
    return names if len(set(names.values())) == len(names) else {path: path.as_posix() for path in names}
