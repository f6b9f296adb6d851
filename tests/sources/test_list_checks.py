"""Flags that no row needs, and lists of which no row can be read."""

import pytest

from beam_pipeline import DataError, UsageError
from beam_pipeline.sources.arguments import named_sources
from beam_pipeline.sources.detect.kinds import describe_sources
from beam_pipeline.sources.detect.last_build import LastBuild
from beam_pipeline.sources.detect.list_checks import check_list_flags, check_some_row_reads
from beam_pipeline.sources.detect.question import Context
from beam_pipeline.sources.options import ReadOptions
from beam_pipeline.sources.resolve import resolve_sources
from tests.helpers import put, readers

pytestmark = pytest.mark.usefixtures("listed_images")

OTHER_MACHINE = {"replace_prefix": {"D:\\shots": ""}}


def check_flags(sources, recorded=(), **options):
    context = Context(last_build=LastBuild(list(recorded)))
    check_list_flags(describe_sources(named_sources(sources), ReadOptions(**options), context))


@pytest.mark.parametrize(
    ("idle", "needy", "options"),
    [
        ("a.jpg 0\n", "a.jpg 0\n" * 1500 + "d:\\shots\\d.jpg 1\n", OTHER_MACHINE),
        ("a.jpg;cat\n", "a.jpg;1\n", {"decimal": "comma"}),
        ("a.jpg;0.5\n", "a.jpg;0,5\n", {"decimal": "comma"}),
        ("path;label;w\na.jpg;cat;0,5\n", "path;label;w\na.jpg;cat;\n", {"decimal": "point"}),
    ],
    ids=["prefix", "no numbers", "other mark", "blank column"],
)
def test_a_flag_needs_some_list_that_it_could_matter_to(idle, needy, options):
    with pytest.raises(UsageError, match="has no effect"):
        check_flags(put("data/one.txt", idle), **options)
    check_flags([put("data/two.txt", needy), "data/one.txt"], **options)


def test_the_rows_that_a_flag_was_for_may_go():
    sources = named_sources(put("data/list.txt", "D:\\shots\\a.jpg 0\n"))
    recorded = resolve_sources(sources, ReadOptions(**OTHER_MACHINE)).recorded
    check_flags(put("data/list.txt", "a.jpg 0\n"), recorded, **OTHER_MACHINE)
    with pytest.raises(UsageError, match="E:= has no effect"):
        check_flags("data/list.txt", recorded, replace_prefix={"E:": ""})


def test_a_list_needs_one_row_that_can_be_read():
    (source,) = readers(put("data/list.txt", "a.jpg cat\nd.jpg dog\n"), label_type="int")
    with pytest.raises(DataError, match=r"list\.txt:1: the label 'cat' is not an integer.*No other row"):
        check_some_row_reads(source.description)
    put("data/list.txt", "a.jpg cat\nd.jpg 1\n")
    check_some_row_reads(source.description)


@pytest.mark.parametrize(
    ("flags", "words"), [(["--decimal", "comma"], "has no effect"), (["--label-type", "int"], "No other row")]
)
def test_describe_makes_both_checks(cli, flags, words):
    outcome = cli("describe", put("data/list.txt", "a.jpg cat\n"), *flags)
    assert outcome.status and words in outcome.err
