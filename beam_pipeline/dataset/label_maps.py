"""The class lists that detectors' trainers read: the Object Detection API's, and Model Garden's."""

import csv
import io
import re

from beam_pipeline.dataset.manifest import Manifest
from beam_pipeline.errors import DataError
from beam_pipeline.model.annotation import MAX_CLASS_ID
from beam_pipeline.model.schemas import SCHEMAS

_TEXT = r""" "(?:[^"\\]|\\.)*" | '(?:[^'\\]|\\.)*' """
_TOKEN = re.compile(rf"\#[^\n]* | {_TEXT} | [{{}}] | [\w.+-]+", re.X)
_ESCAPE = re.compile(rb"\\([0-7]{1,3}|.)", re.S)


def label_maps(manifest: Manifest) -> dict[str, bytes]:
    if not manifest.annotations or "xmin" not in SCHEMAS.get(manifest.settings["schema"], ()):
        return {}
    names = sorted(manifest.class_names().items())
    items = "".join(f"item {{\n  id: {number}\n  name: {_quoted(name)}\n}}\n" for number, name in names)
    table = io.StringIO()
    # A name that a spreadsheet would run, or a terminal obey, is made harmless here; the .pbtxt has it exactly.
    csv.writer(table, lineterminator="\n").writerows((number, _harmless(name)) for number, name in names)
    return {"label_map.pbtxt": items.encode(), "label_map.csv": table.getvalue().encode()}


def _quoted(name: str) -> str:
    escaped = re.sub(r'["\\]', r"\\\g<0>", name)
    return '"' + re.sub(r"[\x00-\x1f\x7f]", lambda found: f"\\{ord(found.group()):03o}", escaped) + '"'


def _harmless(name: str) -> str:
    return re.sub(r"^(?=\s*[=+\-@])", "'", re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", name))


def _unquoted(token: str) -> str:
    def plain(found: re.Match[bytes]) -> bytes:
        code = found[1]
        return bytes([int(code, 8) % 256]) if code.isdigit() else {b"n": b"\n", b"t": b"\t"}.get(code, code)

    return _ESCAPE.sub(plain, token[1:-1].encode()).decode(errors="replace")


def names_of_label_map(text: str, path: str) -> list[str]:
    """The names of ids 1, 2 and so on, with a blank for each gap."""
    names: dict[int, str] = {}
    depth, key = 0, ""
    item: dict[str, str] = {}
    for token in (token for token in _TOKEN.findall(text) if not token.startswith("#")):
        if token in "{}":
            depth, key = depth + (1 if token == "{" else -1), ""
            if depth == 0:
                name = item.get("display_name") or item.get("name", "")
                if not item.get("id", "").isdecimal() or int(item["id"]) > MAX_CLASS_ID or name[:1] not in ("'", '"'):
                    raise DataError(
                        f"{path}: item {len(names) + 1} needs a name, and an id of at most {MAX_CLASS_ID:,}"
                    )
                names[int(item["id"])], item = _unquoted(name), {}
        elif depth == 1 and key:
            item[key], key = token, ""
        else:
            key = token
    return [names.get(number, "") for number in range(1, max(names, default=0) + 1)]
