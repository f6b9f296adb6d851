import re
import shutil
from pathlib import Path

import pytest

from beam_pipeline import DataError
from beam_pipeline.cli import _parse
from tests.helpers import (
    build,
    labelled_images,
    pack,
    put,
    put_image,
    put_list,
    tf_payloads,
)


def help_text(cli, capsys, flag):
    with pytest.raises(SystemExit) as stop:
        cli("build", flag)
    assert stop.value.code == 0
    return capsys.readouterr().out


def test_help_is_short_and_true_and_help_all_is_whole(cli, capsys):
    short, whole = help_text(cli, capsys, "--help"), help_text(cli, capsys, "--help-all")
    flags = {flag for action in _parse(["build"]).parser._actions for flag in action.option_strings}
    shown = set(re.findall(r"--[a-z][a-z-]+", short))
    assert 10 < len(shown) < 16 and shown <= flags and max(map(len, short.splitlines())) < 80
    assert len(short.splitlines()) <= 40 and "--help-all" in short.splitlines()[-1]
    assert all(flag in whole for flag in flags)
    for example in re.findall(r"^  shardwright (.*)", short, re.M):
        assert _parse(example.split()).out == "out"


def test_settings_and_changes_are_told_in_the_users_words(cli):
    labelled_images(8), build(encoding="jpeg")
    command = "build", "data/list.txt", "-o", "out", "--size", 8, "--split", "train=0.5,val=0.5", "--no-shuffle"
    summary = cli(*command, "--workers", 1).out
    cli("report", "out", "-o", "report.html")
    for told in (summary, cli("diff", "out").out, Path("report.html").read_text()):
        assert "changed split" in told and "train=0.5,val=0.5" in told
        assert not re.search(r"quality|\bmoved|False", told)
    assert "shuffle changed from on to off" in summary


def test_a_folder_has_no_line_numbers(cli):
    put_image("data/cat/a.png"), put("data/cat/b.png", b"junk")
    err = cli("build", "a=data", "b=./data/", "c=data/*/*.png", "-o", "out", "--workers", 1).err
    assert len(re.findall(r"[^0-9]: data/cat/b.png: not an image", err)) == 3


def test_the_hint_is_for_a_labelled_split_and_a_file_name_gets_its_shards_path(cli):
    rows = labelled_images(6)
    put_list([(name,) for name, _ in rows[2:]], "data/pool.txt"), put_list(rows[:2], "data/val.txt")
    summary = cli("build", "test=data/pool.txt", "data/val.txt", "-o", "val.tfrecords", "--workers", 1).out
    assert "split='val'" in summary and re.search(r"test +4 +in 1 shard, without labels", summary)
    assert len(tf_payloads([re.search(r"records in it: (.*)", summary)[1]])) == 2


def test_resuming_is_mentioned_only_where_it_happened():
    put_list([*labelled_images(3), ("gone.png", 0)])
    with pytest.raises(DataError):
        build()
    shutil.copytree("out", "other")
    assert build(max_rejects=1).reasons == ["reused 3 images from an earlier build that did not publish"]
    assert build(out="other", size=6, max_rejects=1).reasons == []


def test_the_report_gives_totals_where_it_shows_only_some(cli):
    labelled_images(1)
    lists = [put_list([("0.png", 0), ("gone.png", 0)], f"data/{number}.txt") for number in range(15)]
    build([f"s{number}={path}" for number, path in enumerate(lists)], max_rejects=15)
    cli("report", "out", "-o", "report.html")
    page = Path("report.html").read_text()
    assert all(words in page for words in ("and 3 more<", "and 3 more splits", "and 12 more<", "splits in all"))


def test_a_question_has_real_lines_and_a_cells_own_line_break_stays_text(cli):
    labelled_images(2)
    put("data/train.csv", 'path,patient,kind\n0.png,"a\nb",x\n1.png,c,y\n')
    lines = cli("build", "data/train.csv", "-o", "out").err.splitlines()
    assert lines[1] == r"  patient: 2 values (a\nb, c)" and lines[3] == "Choose one:"


def test_the_archives_beside_a_list_are_offered():
    put_image("pairs/z.png")
    put("tars/deep/er/val.txt", "z.png 0\n")
    pack("pairs", "tars/deep/er/img_train.tar"), pack("pairs", "tars/deep/er/img_val.tar")
    with pytest.raises(DataError, match=r"--root tars/deep/er/img_val\.tar"):
        build("tars/deep/er/val.txt")


def test_list_sends_a_dataset_to_the_verbs_that_read_one(cli, cats):
    refused = cli("list", "out")
    assert refused.status == 2 and "`shardwright inspect`" in refused.err


def test_rebuild_says_where_a_recorded_option_goes(cli):
    assert "run `shardwright build` with it once" in cli("rebuild", "out", "--value-range", "0,4095").err
