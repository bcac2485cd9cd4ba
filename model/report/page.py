"""The `report` command: gather the runs' results, pictures and sound, and publish them as one page."""

import hashlib
import json
from base64 import b64encode
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files
from string import Template
from typing import Any

from ...pipeline.base.outputs import Output
from ...pipeline.base.records import Result
from ...pipeline.base.wording import counted
from ...pipeline.workspace.dataset import Dataset
from ...pipeline.workspace.workspace import Workspace
from ..commands.evaluating import EvaluateRequest
from ..commands.results import scored_runs
from .content import page_content
from .pictures import colour_scale, draw_inputs
from .sound import AudioChoice, Sound, gather_sound

_SCRIPTS = (
    "dom.js",
    "runs.js",
    "scores.js",
    "labels.js",
    "curves.js",
    "player.js",
    "attention.js",
    "search.js",
    "address.js",
    "clips.js",
    "main.js",
)


@dataclass(frozen=True)
class ReportRequest:
    runs: Sequence[str] = ()  # by default, all that have a model and are not set aside
    output: Output | None = None
    split: str | None = None
    audio: AudioChoice = "auto"
    jobs: int | None = None
    device: str = "auto"


def write_report(workspace: Workspace, dataset: Dataset, request: ReportRequest) -> Result:
    output = request.output or Output(workspace.root / "report.html", "report")
    scoring = EvaluateRequest(request.split, device=request.device)
    runs, left_out = scored_runs(workspace, request.runs, scoring, dataset)
    task, split = runs[0].task, runs[0].evaluation.split
    clips = [clip for clip in dataset.listing.texts if any(clip in run.captions for run in runs)]

    shown = draw_inputs(dataset, clips, runs, jobs=request.jobs, device=request.device)
    sound = Sound()
    if task.medium == "audio":
        seconds = {clip: shown[clip].seconds for clip in clips}
        sound = gather_sound(dataset, seconds, request.audio, page=output.path, jobs=request.jobs)

    media = {"scale-0": colour_scale()}
    for row, clip in enumerate(clips):
        matrices = {f"attention-{place}": png for place, png in shown[clip].matrices.items()}
        of_clip = {"png": shown[clip].png, "mp3": sound.mp3.get(clip), **matrices}
        media |= {f"{kind}-{row}": content for kind, content in of_clip.items() if content}
    page = _render(page_content(clips, runs, left_out, shown, sound), media)
    output.write(page)

    notes = [*sound.notes, *left_out]
    summary = {
        "path": str(output.path),
        "bytes": len(page),
        "runs": [run.label for run in runs],
        "task": task.name,
        "split": split,
        "clips": len(clips),
        "embedded": len(sound.mp3),
        "linked": len(sound.links),
        "notes": notes,
    }
    contents = f"{counted(len(runs), 'run')} on {counted(len(clips), task.item)} of '{split}'"
    return Result(summary, "\n".join([f"Wrote {output.path} ({len(page) / 1e6:.1f} MB): {contents}.", *notes]))


def _render(content: Mapping[str, Any], media: Mapping[str, bytes]) -> bytes:
    """Assemble the page. Names and captions travel as JSON and become text nodes, so none is ever markup.

    Each of `media` gets an inert element with that id, so the browser decodes only what it shows.
    """
    style, script = _asset("page.css"), "\n".join(['"use strict";', *map(_asset, _SCRIPTS)])
    policy = (
        "default-src 'none'; base-uri 'none'; form-action 'none'; img-src data:; media-src data: file: 'self'; "
        f"style-src {_hash_source(style)}; script-src {_hash_source(script)}"
    )
    # Without a "<", nothing can end the script element or open a comment in it.
    as_json = json.dumps(content, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")
    before, after = (
        Template(part).substitute(policy=policy, style=style, script=script, content=as_json).encode()
        for part in _asset("page.html").split("$media\n")
    )
    blocks = (
        b'<script type="text/plain" id="%b">%b</script>\n' % (key.encode(), b64encode(data))
        for key, data in media.items()
    )
    return b"".join([b"<!doctype html>\n<!-- aacpipe report -->\n", before, *blocks, after])


def _asset(name: str) -> str:
    return (files(__package__) / "assets" / name).read_text(encoding="utf-8")


def _hash_source(text: str) -> str:
    return f"'sha256-{b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
