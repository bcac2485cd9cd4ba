"""Reading references from a table, a file of lines or a dataset's split, and matching predictions to them."""

import logging
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from ...pipeline.base.errors import AacpipeError, suggestion
from ...pipeline.base.tasks import CAPTIONING, TASKS, TRANSLATION, Task
from ...pipeline.base.wording import SHOWN, counted, first_few
from ...pipeline.corpora.captions import match_names, read_predictions, read_references
from ...pipeline.corpora.columns import ColumnNotFoundError, TableOptions
from ...pipeline.corpora.corpus import Corpus
from ...pipeline.corpora.layouts.parallel import is_language
from ...pipeline.corpora.names import name_key
from ...pipeline.corpora.reading import read_corpus
from ...pipeline.corpora.splits import named_split, split_roles
from ...pipeline.tables.problems import scratch_list
from ...pipeline.tables.text_files import read_bytes, read_lines, up_to_last_entry

log = logging.getLogger(__name__)

_TABLES = (".csv", ".tsv", ".json", ".jsonl", ".xlsx", ".parquet")


@dataclass(frozen=True)
class ReferenceFile:
    """The texts that `score` and `compare` hold predictions against."""

    path: Path
    task: Task
    texts: dict[str, list[str]]  # by name; lines go by their numbers, from 1

    @classmethod
    def read(cls, path: Path, task_name: str | None, split: str | None, table: TableOptions | None) -> "ReferenceFile":
        """Read the references. The task defaults to the dataset's, to translation for test.de, or to captioning."""
        task = TASKS[task_name] if task_name else None
        if path.is_dir():
            return cls._of_dataset(read_corpus(path, table), task, split)
        if split or table:
            raise AacpipeError(f"--split and the languages choose from a dataset's folder, but {path} is a file.")
        task = task or (TRANSLATION if is_language(path.suffix[1:]) else CAPTIONING)
        if _holds_lines(path, task):
            texts = {str(number): [line] for number, line in enumerate(read_lines(path), start=1) if line}
        else:
            try:
                texts = read_references(path)
            except ColumnNotFoundError as error:
                raise AacpipeError(
                    f"The references must come last, after the predictions. If they do: {error} "
                    "For plain lines of transcripts, translations or formulas, pass --task."
                ) from error
        if not texts:
            raise AacpipeError(
                f"{path} holds no reference {task.label}s. Give the {task.label}s file of the predicted split."
            )
        return cls(path, task, texts)

    @classmethod
    def _of_dataset(cls, dataset: Corpus, task: Task | None, asked: str | None) -> "ReferenceFile":
        path = dataset.path
        dataset.warn_of_unused()
        splits = {item.split for item in dataset.items if item.texts}
        split = named_split(asked, splits) if asked else split_roles(splits).test
        if split not in splits:
            raise AacpipeError(
                f"{path} has no split '{asked or 'test'}' with references. {suggestion(asked or '', splits)}"
            )
        texts = {item.name: list(item.texts) for item in dataset.items if item.split == split and item.texts}
        log.info("The references are the split '%s' of %s (%s).", split, path, dataset.layout)
        return cls(path, task or dataset.task, texts)

    def predictions(self, path: Path) -> list[tuple[str, str]]:
        """Read a system's rows. Plain lines pair with references that are numbered, and must be as many."""
        if not _holds_lines(path, self.task):
            return read_predictions(path)
        if not all(map(str.isdecimal, self.texts)):
            raise AacpipeError(f"The references have names, so {path} must be a .csv of file_name,caption_predicted.")
        lines, expected = read_lines(path), max(map(int, self.texts))
        if not up_to_last_entry(lines) <= expected <= len(lines):
            raise AacpipeError(
                f"{path} has {len(lines):,} lines, but {self.path} has {expected:,}, so they can't be paired. "
                "Give each reference a line, even an empty one."
            )
        if up_to_last_entry(lines) < expected:
            log.warning("%s ends in an empty line. If it lost an earlier one, the scores are far too low.", path)
        return [(name, lines[int(name) - 1]) for name in self.texts]


def _holds_lines(path: Path, task: Task) -> bool:
    """Tell whether the file is plain lines, and not a table."""
    if task is CAPTIONING or path.suffix.lower() in _TABLES:
        return False
    headers = b"file_name,caption", b"file_name\tcaption"  # of `evaluate -o`, under any name
    return not path.is_file() or not read_bytes(path).startswith(headers)


def match_predictions(
    rows: Sequence[tuple[str, str]], clips: Collection[str], *, source: object, partial: bool
) -> dict[str, str]:
    """Return the captions of `source` under the names in `clips`.

    What would change the score is an error: two captions for one clip, or none unless `partial` allows it.
    What would not is a warning: a repeated row, or a clip without references.
    """
    if not rows:
        raise AacpipeError(f"{source} holds no predictions. It needs a file_name,caption_predicted row for each clip.")
    captions: dict[str, list[str]] = defaultdict(list)
    for name, caption in rows:
        captions[name_key(name)].append(caption)
    clip_of = match_names(captions, clips)
    if not clip_of:
        raise AacpipeError(
            f"No name in {source} is among the references. Its first is {rows[0][0]!r}, and theirs is "
            f"{next(iter(clips))!r}. Check that both files are of the same split."
        )
    if loose := [name for name, clip in clip_of.items() if name != name_key(clip)]:
        message = "%s names %s with another folder, suffix or spelling. Taking %r for %r, and so on."
        log.warning(message, source, counted(len(loose), "clip"), loose[0], clip_of[loose[0]])
    if extra := [name for name in captions if name not in clip_of]:
        log.warning("%s has %s without references, not scored:\n%s", source, *_count_and_list(extra))

    matched = {clip: captions[name] for name, clip in clip_of.items()}
    missing = [clip for clip in clips if clip not in matched]
    repeated = [clip for clip, texts in matched.items() if len(texts) > 1]
    errors = []
    if conflicting := [clip for clip in repeated if len(set(matched[clip])) > 1]:
        count, listed = _count_and_list(conflicting)
        errors.append(
            f"{source} has duplicate rows with different captions for {count}. Keep one row a clip:\n{listed}"
        )
    if missing and not partial:
        errors.append(
            f"{source} is missing {len(missing):,} of the {counted(len(clips), 'clip')} that have references. "
            f"Add them, or pass --partial to score the others alone:\n{_count_and_list(missing)[1]}"
        )
    if errors:
        raise AacpipeError("\n".join(errors))
    if repeated:
        log.warning("%s has duplicate rows for %s, counted once:\n%s", source, *_count_and_list(repeated))
    if missing:
        message = "%s is missing %s, so its scores cannot be set beside any of the whole split:\n%s"
        log.warning(message, source, *_count_and_list(missing))
    return {clip: texts[0] for clip, texts in matched.items()}


def _count_and_list(names: Sequence[str]) -> tuple[str, str]:
    """Return the number of clips in words, and the first few of them. A long list also goes into a file."""
    rest_in = scratch_list(["file_name"], [[name] for name in names]) if len(names) > SHOWN else None
    return counted(len(names), "clip"), first_few(names, rest_in)
