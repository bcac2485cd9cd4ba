"""What `score` and `compare` hold predictions against: a table, a file of lines, or a split of a dataset."""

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
    path: Path
    task: Task
    texts: dict[str, list[str]]  # by name; lines go by their numbers, from 1

    @classmethod
    def read(cls, path: Path, task_name: str | None, split: str | None, table: TableOptions | None) -> "ReferenceFile":
        """Unless it is named, the task is the dataset's, translation for a file such as test.de, or else captioning."""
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
        """A system's rows. Plain lines pair with references that are numbered, and must be as many."""
        if not _holds_lines(path, self.task):
            return read_predictions(path)
        if not all(map(str.isdecimal, self.texts)):
            raise AacpipeError(f"The references have names, so {path} must be a .csv of file_name,caption_predicted.")
        lines, wanted = read_lines(path), max(map(int, self.texts))
        if not up_to_last_entry(lines) <= wanted <= len(lines):
            raise AacpipeError(
                f"{path} has {len(lines):,} lines, but {self.path} has {wanted:,}, so they can't be paired. "
                "Give each reference a line, even an empty one."
            )
        if up_to_last_entry(lines) < wanted:
            log.warning("%s ends in an empty line. If it lost an earlier one, the scores are far too low.", path)
        return [(name, lines[int(name) - 1]) for name in self.texts]


def _holds_lines(path: Path, task: Task) -> bool:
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
    captions: dict[str, list[str]] = defaultdict(list)
    for name, caption in rows:
        captions[name_key(name)].append(caption)
    keys = _pair_names(captions, clips, source)
    matched = set(keys.values())
    extra = [key for key in captions if key not in matched]
    missing = [clip for clip in clips if clip not in keys]
    repeated = [clip for clip, key in keys.items() if len(captions[key]) > 1]
    conflicting = [clip for clip in repeated if len(set(captions[keys[clip]])) > 1]

    if not rows:
        raise AacpipeError(f"{source} holds no predictions. It needs a file_name,caption_predicted row for each clip.")
    if not keys:
        raise AacpipeError(
            f"No name in {source} is among the references. Its first is {rows[0][0]!r}, and theirs is "
            f"{next(iter(clips))!r}. Check that both files are of the same split."
        )
    if extra:
        log.warning("%s has %s without references, not scored:\n%s", source, _clips(extra), _listed(extra))
    errors = []
    if conflicting:
        errors.append(
            f"{source} has duplicate rows with different captions for {_clips(conflicting)}. "
            f"Keep one row a clip:\n{_listed(conflicting)}"
        )
    if missing and not partial:
        errors.append(
            f"{source} is missing {len(missing):,} of the {_clips(clips)} that have references. "
            f"Add them, or pass --partial to score the others alone:\n{_listed(missing)}"
        )
    if errors:
        raise AacpipeError("\n".join(errors))
    if repeated:
        log.warning("%s has duplicate rows for %s, counted once:\n%s", source, _clips(repeated), _listed(repeated))
    if missing:
        message = "%s is missing %s, so its scores cannot be set beside any of the whole split:\n%s"
        log.warning(message, source, _clips(missing), _listed(missing))
    return {clip: captions[key][0] for clip, key in keys.items()}


def _pair_names(predicted: Collection[str], clips: Collection[str], source: object) -> dict[str, str]:
    """Map clips to predicted names, and say so where the two are spelt differently."""
    pairs = {clip: name for name, clip in match_names(predicted, clips).items()}
    if loose := {clip: name for clip, name in pairs.items() if name != name_key(clip)}:
        clip, name = next(iter(loose.items()))
        message = "%s names %s with another folder, suffix or spelling. Taking %r for %r, and so on."
        log.warning(message, source, _clips(loose), name, clip)
    return pairs


def _clips(names: Collection[str]) -> str:
    return counted(len(names), "clip")


def _listed(names: Sequence[str]) -> str:
    rest_in = scratch_list(["file_name"], [[name] for name in names]) if len(names) > SHOWN else None
    return first_few(names, rest_in)
