import html
import json
import os
import re
import shutil
from pathlib import Path

import pytest

from tests.helpers import put, spawn
from tests.tools.test_audit import flawed_dataset
from tests.tools.test_report import HOSTILE, eventful_dataset

# The report forbids scripts, so a page around it does the looking.
PROBE = """<iframe src="report.html" width="%d" height="900" onload="look(this.contentDocument)"></iframe><pre></pre>
<script>function look(page) { document.querySelector("pre").textContent = JSON.stringify({
  drawn: [...page.images].map(image => image.naturalWidth > 0),
  fits: [...page.images].map(image => page.defaultView.getComputedStyle(image).objectFit),
  boxes: [...page.images].map(image => image.getBoundingClientRect()),
  overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
  text: page.body.innerText,
  fetched: page.defaultView.performance.getEntriesByType("resource").map(entry => entry.name),
}) }</script>"""
FLAGS = """--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-sync
--disable-component-update --allow-file-access-from-files --user-data-dir=profile --dump-dom"""


def look(width):
    browser = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    assert browser, "install Chromium"
    flags = [*FLAGS.split(), "--host-resolver-rules=MAP * ~NOTFOUND", *["--no-sandbox"] * (os.geteuid() == 0)]
    page = spawn(*flags, Path(put("probe.html", PROBE % width)).resolve().as_uri(), command=[browser]).out
    return json.loads(html.unescape(re.search("<pre>(.*)</pre>", page)[1]))


@pytest.mark.parametrize("width", [1200, 400])
def test_the_report_draws_whole_and_asks_for_nothing(cli, width):
    eventful_dataset()
    cli("report", "out")
    seen = look(width)
    assert (seen["drawn"], seen["overflow"], seen["fetched"]) == ([True] * 9, 0, [])
    assert HOSTILE in seen["text"] and "1 image in two splits" in seen["text"]
    assert set(seen["fits"]) == {"contain"}


@pytest.mark.parametrize("width", [1200, 400])
def test_the_audit_draws_its_pairs_side_by_side_and_asks_for_nothing(cli, width):
    flawed_dataset()
    cli("audit", "out", "-o", "report.html")
    seen = look(width)
    assert (seen["drawn"], seen["overflow"], seen["fetched"]) == ([True] * 12, 0, [])
    for left, right in zip(seen["boxes"][:10:2], seen["boxes"][1:10:2], strict=True):
        assert left["top"] == right["top"] and left["right"] <= right["left"] and left["width"] > 100
    text = seen["text"]
    assert HOSTILE in text and text.index("mirrored.png") < text.index("<b>bright.png") < text.index("white.png")
