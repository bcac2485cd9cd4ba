"""The `report` command: gather the runs' results, pictures and sound, and publish them as one page."""

import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from ...pipeline.errors import AacpipeError
from ...pipeline.freshness import Freshness
from ...pipeline.store.artifacts import Artifacts
from ...pipeline.store.atomic import publish
from ...pipeline.wording import counted
from .content import page_content
from .document import SIGNATURE, render
from .results import gather_results
from .sound import AudioChoice, gather_sound
from .spectrograms import draw_spectrograms


@dataclass(frozen=True)
class Report:
    path: Path
    bytes: int
    runs: list[str]
    split: str
    clips: int
    embedded: int  # clips whose sound is in the page
    linked: int  # clips that play from their files
    notes: list[str]  # what the page says of its sound, and of runs that were left out

    def as_json(self) -> dict[str, Any]:
        return asdict(self) | {"path": str(self.path)}

    def describe(self) -> str:
        content = f"{counted(len(self.runs), 'run')} on {counted(self.clips, 'clip')} of '{self.split}'"
        return "\n".join([f"Wrote {self.path} ({self.bytes / 1e6:.1f} MB): {content}.", *self.notes])


def write_report(
    artifacts: Artifacts,
    runs: Sequence[str],
    *,
    output: Path | None = None,
    split: str | None = None,
    audio: AudioChoice = "auto",
    jobs: int | None = None,
    device: str = "auto",
) -> Report:
    """Without `runs`, take all that have a model and are not set aside."""
    output = output or artifacts.root / "report.html"
    _check_output(output)
    freshness = Freshness(artifacts)
    results = gather_results(freshness, runs, split=split, device=device)
    items = freshness.dataset.items if freshness.dataset else []
    files = {(item.split, item.name): item.source for item in items if item.source}
    sources = {clip: files[clip] for clip in results.references if clip in files}

    in_use = [run.record.config.features.name for run in results.runs if run.record]
    spectrograms = draw_spectrograms(freshness, list(results.references), sources, prefer=in_use, jobs=jobs)
    seconds = {clip: spectrograms[clip].seconds if clip in spectrograms else None for clip in results.references}
    sound = gather_sound(seconds, sources, audio, page=output, cache=artifacts.cache / "mp3", jobs=jobs)

    media = {
        f"{kind}-{row}": content
        for row, clip in enumerate(results.references)
        for kind, content in (("png", clip in spectrograms and spectrograms[clip].png), ("mp3", sound.mp3.get(clip)))
        if content
    }
    page = render(page_content(freshness, results, seconds, sound), media)
    publish(output, page)
    return Report(
        path=output,
        bytes=len(page),
        runs=[run.label for run in results.runs],
        split=results.split,
        clips=len(results.references),
        embedded=len(sound.mp3),
        linked=len(sound.links),
        notes=[*sound.notes, *results.left_out],
    )


def _check_output(path: Path) -> None:
    """Refuse before the work, which can take minutes."""
    if path.is_dir():
        raise AacpipeError(f"{path} is a folder. Name a file, such as {path / 'report.html'}.")
    if path.is_file() and path.stat().st_size:
        with path.open("rb") as file:
            if file.read(len(SIGNATURE)) != SIGNATURE:
                raise AacpipeError(f"{path} is not an earlier report. Choose another name with -o, or delete it first.")
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if not path.exists() and not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise AacpipeError(
            f"Cannot write {path}: {folder} is not a folder that you can write to. Name another with -o."
        )
