"""The `predict` command: recordings, images or sentences in, as the model takes them, and text out."""

import logging
import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path

from ...pipeline.base.errors import AacpipeError
from ...pipeline.base.progress import with_progress
from ...pipeline.base.wording import counted, first_few
from ...pipeline.tables.text_files import lines_of, read_lines
from ..inference.captioner import Captioner
from ..inference.descriptions import NOTHING
from .caption import CaptionResult, caption_files
from .caption_formats import CaptionRequest, Captions

log = logging.getLogger(__name__)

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
