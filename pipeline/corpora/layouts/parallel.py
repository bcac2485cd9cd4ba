"""Parallel text: train.en beside train.de, with a sentence and its translation on lines of the same number."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from ...base.errors import AacpipeError, suggestion
from ...base.tasks import TRANSLATION
from ...tables.text_files import read_lines, up_to_last_entry
from ..audio_files import find_audio
from ..columns import TableOptions
from ..corpus import Corpus, Finding, Item, passed_over
from ..discovery import Location
from ..names import is_audio_name
from ..splits import in_order_of_use, split_in, split_roles

_LANGUAGE = re.compile(r"(?!(md|gz|xz|py|sh|js|db|au|wv)$)[a-z]{2}([-_][A-Za-z]+)?|src|source|tgt|trg|target")
_OPENNMT = re.compile(r"(src|tgt)[-_](\w+)\.txt")
_YEARLY_TEST = re.compile(r"(newstest|tst)\d{4}")
_USUAL_SOURCES = ("src", "source", "en")

_Files = dict[tuple[str, str], Path]  # by stem and language


def is_language(suffix: str) -> bool:
    return bool(_LANGUAGE.fullmatch(suffix))


def recognise(location: Location) -> _Files:
    """Return the files that are in a language, if some are of a split."""
    named = {location.options.source_language, location.options.target_language}
    files = {}
    for file in location.folders.files(location.path, lambda name: not is_audio_name(name), 1):
        path = file.relative_to(location.path).as_posix()
        match = _OPENNMT.fullmatch(path)
        stem, language = (match[2], match[1]) if match else (path.removesuffix(file.suffix), file.suffix[1:])
        if is_language(language) or language in named:
            files[stem, language] = file
    # Beside audio, a train.pt is hardly Portuguese.
    return files if _stems_of_splits(files) and not find_audio(location.path, location.folders) else {}


def read(location: Location, files: _Files) -> Corpus:
    root, stems = location.path, _stems_of_splits(files)
    languages = sorted({language for stem, language in files if stem in stems})
    source, target = _direction(root, languages, location.options)
    entries: list[Item | Finding] = []
    for split, stem in _splits(root, stems).items():
        entries += _pairs(split, *(files.get((stem, side), root / f"{stem}.{side}") for side in (source, target)))
    for stem, language in files:
        if stem not in stems and language == source and (stem, target) in files:
            way_out = "Put it beside the others, named after a split, or join it to train's files"
            entries.append(passed_over(files[stem, source], f"it and its translation are of no split. {way_out}"))
    return Corpus.of(root, f"parallel text, {source} to {target}", TRANSLATION, entries)


def _stems_of_splits(files: _Files) -> list[str]:
    """Return the stems that are named after splits, and if none is for training, also those of other pairs."""
    counts = Counter(stem for stem, _ in files if "/" not in stem)
    stems = [stem for stem in counts if split_in(stem)]
    if split_roles(split_in(stem) or "" for stem in stems).training:
        return stems
    return stems + [stem for stem in counts if counts[stem] > 1 and not split_in(stem)]


def _direction(root: Path, languages: list[str], options: TableOptions) -> tuple[str, str]:
    source, target = options.source_language, options.target_language
    for language in (source, target):
        if language and language not in languages:
            raise AacpipeError(f"{root} has no files in the language '{language}'. {suggestion(language, languages)}")
    if len(languages) == 1:
        raise AacpipeError(f"{root} has text only in '{languages[0]}'. Put each file's translation beside it.")
    others = [language for language in languages if language not in (source, target)]
    if not source:
        source = others[0] if len(others) == 1 else next((usual for usual in _USUAL_SOURCES if usual in others), None)
    others = [language for language in others if language != source]
    target = target or (others[0] if len(others) == 1 else None)
    if not source or not target or source == target:
        raise AacpipeError(
            f"{root} has text in {', '.join(languages)}. Choose two with --source-language and --target-language."
        )
    return source, target


def _splits(root: Path, stems: list[str]) -> dict[str, str]:
    """Return each split's stem. Test sets keep their whole names, since there may be several; a lone pair trains."""
    splits: dict[str, str] = {}
    for stem in stems:
        word = split_in(stem) or "train"
        split = stem if split_roles([word]).test else word
        if splits.setdefault(split, stem) != stem:
            raise AacpipeError(
                f"{root}: both {splits[split]}.* and {stem}.* would be the split '{split}'. "
                "Name the files after their splits, as in train.en, val.en and test.en, and move others away."
            )
    yearly = sorted(split for split in splits if _YEARLY_TEST.search(split))
    if yearly[1:] and not split_roles(splits).validation:  # as newstest2013 serves for newstest2014
        splits["validation"] = splits.pop(yearly[0])
    return {split: splits[split] for split in in_order_of_use(splits)}


def _pairs(split: str, source: Path, target: Path) -> Iterator[Item | Finding]:
    is_test = bool(split_roles([split]).test)
    if is_test and not source.exists():  # a system's output, or a test set of other languages
        return
    if lost := next((path for path in ([source] if is_test else [source, target]) if not path.exists()), None):
        raise AacpipeError(f"{lost} is missing. The split '{split}' needs a file in each of the two languages.")
    sentences = read_lines(source)
    if not target.exists():  # to be decoded, not scored
        yield from (Item(split, str(number), line) for number, line in enumerate(sentences, start=1) if line)
        return
    translations = read_lines(target)
    count, other_count = up_to_last_entry(sentences), up_to_last_entry(translations)
    if count != other_count:
        raise AacpipeError(
            f"{source} has {count:,} lines, but {target} has {other_count:,}, without any empty lines at the end. "
            "Each line must stand beside its translation: look for one that was lost, emptied, or broken in two."
        )
    for number, sentence, translation in zip(range(1, count + 1), sentences, translations, strict=False):
        if sentence and translation:
            yield Item(split, str(number), sentence, (translation,))
        else:
            where = f"{target if sentence else source}, line {number}"
            yield Finding("empty line", split, str(number), f"{where}; the pair is left out")
