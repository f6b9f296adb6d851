"""In a real Jupyter kernel, in an environment that has only the wheel and the kernel."""

import json

import pytest

from tests.cluster.environments import install, pinned_codecs, run
from tests.helpers import build, labelled_images, put, put_list, shard_hashes

RUN_CELL = """
import json, sys
from jupyter_client.manager import run_kernel
messages = []
with run_kernel() as client:
    client.execute_interactive(sys.argv[1], output_hook=lambda one: messages.append([one["msg_type"], one["content"]]))
print(json.dumps([one for one in messages if one[0] not in ("status", "execute_input")]))
"""
CELL = "import shardwright\nshardwright.build('data/list.txt', 'out', size=8, max_rejects=1)"


@pytest.mark.parametrize("extra", [(), ("pandas>=3",)], ids=["no pandas", "pandas 3"])
def test_a_build_shows_a_bar_and_a_table_and_nothing_else(distributions, tmp_path, extra):
    python = install(tmp_path / "env", distributions["wheel"], "ipykernel", *pinned_codecs(), *extra)
    assert any(tmp_path.glob("env/lib/*/site-packages/pandas")) == bool(extra)
    put_list([*labelled_images(30), ("<b>.png", 0)])
    build(out="local", max_rejects=1)
    *streams, (kind, result) = json.loads(run(python, put("cell.py", RUN_CELL), CELL))
    assert {(kind, content.get("name")) for kind, content in streams} == {("stream", "stdout")}, streams
    assert "images" in str(streams) and kind == "execute_result"
    assert "30 of 31 listed" in result["data"]["text/plain"] and "&lt;b&gt;.png" in result["data"]["text/html"]
    assert shard_hashes() == shard_hashes("local")
    assert "30 of 31 listed" in run(python, "-m", "IPython", "-c", CELL)
