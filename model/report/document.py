"""The HTML file. No name or caption is ever markup: they travel as JSON, and the script makes text nodes of them."""

import hashlib
import json
from base64 import b64encode
from collections.abc import Mapping
from importlib.resources import files
from string import Template
from typing import Any

SIGNATURE = b"<!doctype html>\n<!-- aacpipe report -->\n"  # tells an earlier report from any other file

_SCRIPTS = ("dom.js", "runs.js", "scores.js", "curves.js", "player.js", "attention.js", "clips.js", "main.js")


def render(content: Mapping[str, Any], media: Mapping[str, bytes]) -> bytes:
    """Each of `media` gets an inert element with that id, so the browser decodes only what it shows."""
    style, script = _asset("page.css"), "\n".join(['"use strict";', *map(_asset, _SCRIPTS)])
    policy = (
        "default-src 'none'; base-uri 'none'; form-action 'none'; img-src data:; media-src data: file: 'self'; "
        f"style-src {_hash_source(style)}; script-src {_hash_source(script)}"
    )
    before, after = (
        Template(part).substitute(policy=policy, style=style, script=script, content=_json_for_html(content)).encode()
        for part in _asset("page.html").split("$media\n")
    )
    blocks = (
        b'<script type="text/plain" id="%b">%b</script>\n' % (key.encode(), b64encode(data))
        for key, data in media.items()
    )
    return b"".join([SIGNATURE, before, *blocks, after])


def _asset(name: str) -> str:
    return (files(__package__) / "assets" / name).read_text(encoding="utf-8")


def _hash_source(text: str) -> str:
    return f"'sha256-{b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


def _json_for_html(content: Mapping[str, Any]) -> str:
    """Without a "<", nothing can end the script element or open a comment in it."""
    return json.dumps(content, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")
