"""A call of `build` as the command that does the same, for a question's choices."""

import json
import os
from collections.abc import Iterator, Mapping
from typing import Any

from beam_pipeline.errors import Question
from beam_pipeline.model.settings import flag_name
from beam_pipeline.sources.arguments import Named, named_sources
from beam_pipeline.sources.options import ReadOptions
from beam_pipeline.wording import setting_text

_REPEATED = ("ignore", "labels", "rename", "replace_prefix", "feature")
_FOR_EACH_SOURCE = ("root", "masks", "labels")


def with_commands(
    question: Question, verb: str, options: Mapping[str, Any], config: Mapping[str, Any] = {}
) -> Question:
    """`options` are the call's keyword arguments, and `config` those that its `config` file gives."""
    choices = []
    for choice in question.choices:
        is_from_config = "sources" in config and named_sources(config["sources"]) == named_sources(choice.sources)
        sources = [] if is_from_config else named_sources(choice.sources)
        choices.append(choice._replace(command=["shardwright", verb, *_words(sources, {**options, **choice.options})]))
    return question.with_choices(choices)


def _words(sources: list[Named], options: dict[str, Any]) -> list[str]:
    options.pop("sources", None)
    beam_args = options.pop("beam_args", ())
    flags: list[str] = []
    # A source's own option becomes a flag if all sources share it, or if the flag can be given once for each.
    for name in list(sources[0].own_options if sources else ()):
        values = [one.own_options.get(name) for one in sources]
        if values.count(values[0]) == len(values):
            options[name] = values[0]
        elif name in _FOR_EACH_SOURCE and None not in values:
            options.pop(name, None)
            flags += [word for value in values for word in _flag(name, value)]
        else:
            continue
        sources = [
            one._replace(own_options={key: own for key, own in one.own_options.items() if key != name})
            for one in sources
        ]
    defaults = vars(ReadOptions())
    for name, value in options.items():
        if value is not None and (name not in defaults or value != defaults[name]):
            flags += _flag(name, value)
    return [*map(_source, sources), *flags, *(["--", *beam_args] if beam_args else [])]


def _source(source: Named) -> str:
    given = source.as_given()
    if isinstance(given, str):
        return "./" + given if given.startswith("-") else given
    return _toml(given)


def _toml(value: object) -> str:
    """On one line."""
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{_key(key)} = {_toml(one)}" for key, one in value.items() if one is not None) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(_toml, value)) + "]"
    return json.dumps(value, ensure_ascii=False, default=os.fspath)


def _key(key: str) -> str:
    return key if key.isascii() and key.isidentifier() else _toml(key)


def _flag(name: str, value: Any) -> Iterator[str]:
    flag = "-o" if name == "out" else flag_name(name)
    if isinstance(value, bool):
        yield flag if value else flag_name("no_" + name)
        return
    texts = [setting_text(value)]
    if name in _REPEATED and isinstance(value, Mapping):
        texts = [f"{key}={member}" for key, member in value.items()]
    elif name in _REPEATED and isinstance(value, list | tuple):
        texts = list(map(str, value))
    elif isinstance(value, list | tuple):
        texts = [("x" if name in ("size", "shape") else ",").join(map(str, value))]
    for text in texts:
        yield from [f"{flag}={text}"] if text.startswith("-") else [flag, text]
