"""The settings of a dataset, checked once."""

import dataclasses
import math
import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, ClassVar

from beam_pipeline.dataset.versions import open_version
from beam_pipeline.errors import UsageError
from beam_pipeline.model import curation
from beam_pipeline.model.annotation import DETECTION, SEGMENTATION
from beam_pipeline.model.curation import parse_class_map
from beam_pipeline.model.geometry import Size
from beam_pipeline.model.preprocess import Preprocess
from beam_pipeline.model.recipe import FILE_ENCODINGS, FORMAT_1_PIXEL_SETTINGS, NATIVE, PixelSettings, Recipe
from beam_pipeline.model.refs import Form
from beam_pipeline.model.sample import check_split_name
from beam_pipeline.model.schemas import SCHEMAS, feature_names
from beam_pipeline.model.settings import Rule, parse_percentage, parsed_values, setting
from beam_pipeline.model.where import Where

MAX_SHARDS = 99_999  # shard names hold five digits
_DEFAULT_SIZE = Size(224, 224)
_RECORDS, _SPLITS, _RUNNING = "records", "splits and shards", "running and rebuilding"
_CURATING = "curating"
# Never add to this: a later setting is recorded only where it is used.
FORMAT_1_SETTINGS = (
    *FORMAT_1_PIXEL_SETTINGS,
    *("schema", "rename", "label_offset", "split", "stratify", "seed", "shuffle", "shards", "compression"),
)
# The manifest has a class list and a hash of the corrections, and a limit shapes no shard.
_NOT_RECORDED = ("classes", "corrections", "max_rejects")


def _parse_classes(flag: str, classes: Any) -> tuple[str, ...]:
    is_list = isinstance(classes, Sequence) and not isinstance(classes, str)  # a set has no order
    if not is_list or not classes or not all(isinstance(name, str) for name in classes):
        raise UsageError("classes must be a list of one or more names")
    return tuple(classes)


def _parse_shares(flag: str, given: str | Mapping[str, float]) -> tuple[tuple[str, float], ...]:
    """By name, so that the order in which they are given changes nothing."""
    problem = UsageError(f"{flag} {given} must give shares that add up to 1, as in train=0.9,val=0.1")
    try:
        pairs: Any = [part.split("=") for part in given.split(",")] if isinstance(given, str) else given.items()
        shares = {name.strip(): Fraction(str(share).strip().removesuffix("%")) for name, share in pairs}
    except (ValueError, ZeroDivisionError, AttributeError):
        raise problem from None
    total = sum(shares.values())
    is_whole = any(math.isclose(total, whole, rel_tol=1e-3) for whole in (1, 100))
    if len(shares) < len(pairs) or not is_whole or min(shares.values()) <= 0:
        raise problem
    return tuple((check_split_name(name), float(shares[name] / total)) for name in sorted(shares))


def _parse_limit(flag: str, given: int | str) -> tuple[int, Fraction]:
    """A count and a share of the rows, of which one is zero."""
    text = str(given)
    if re.fullmatch(r"[0-9]+", text):
        return int(text), Fraction(0)
    if not text.endswith("%"):
        raise UsageError(f"{flag} {text} must be a count or a percentage, such as 10 or 0.5%")
    return 0, parse_percentage(flag, text)


def _parse_subset(flag: str, given: int | str) -> tuple[int, Fraction]:
    if not any(parsed := _parse_limit(flag, given)):
        raise UsageError(f"{flag} {given} would leave no row")
    return parsed


def _parse_column(flag: str, given: str) -> str:
    if not given:
        raise UsageError(f"{flag} needs the name of a column, or the word source")
    return given


@dataclass(frozen=True, kw_only=True, eq=False)
class Spec(PixelSettings):
    """How samples become records. Each field is the `build` flag of the same name.

    Two Specs are equal if their settings differ only in spelling, as 224 and "224x224" do.
    """

    recipe_type: ClassVar[type[Recipe]] = Recipe

    schema: str = setting(
        "standard",
        Rule(
            help="which features a record has, and their names (default standard, or as annotations need)",
            group=_RECORDS,
            choices=SCHEMAS,
        ),
    )
    instance_masks: bool = setting(False, Rule(help="also store a mask for each object", group=_RECORDS, kind=bool))
    rename: Mapping[str, str] = setting(
        {},
        Rule(
            help="rename a feature; may be repeated",
            group=_RECORDS,
            metavar="OLD=NEW",
            kind=Mapping,
            parse=lambda _, pairs: frozenset(pairs.items()),
        ),
    )
    classes: Sequence[str] | None = setting(
        None,
        Rule(
            help="a file of class names in id order, one a line", group=_RECORDS, metavar="FILE", parse=_parse_classes
        ),
    )
    label_offset: int = setting(
        0,
        Rule(
            help="add N to every stored label (default 0)",
            group=_RECORDS,
            metavar="N",
            kind=int,
            limits=(-(2**31), 2**31),
        ),
    )
    split: str | Mapping[str, float] | None = setting(
        None,
        Rule(
            help="divide the training rows by a hash of each path",
            group=_SPLITS,
            metavar="train=0.9,val=0.1",
            parse=_parse_shares,
        ),
    )
    stratify: bool = setting(
        False,
        Rule(
            help="give each class its exact shares; images may change split as the data grows", group=_SPLITS, kind=bool
        ),
    )
    shared_groups: str = setting(
        "stop",
        Rule(
            help="if a --split-by group is in several splits: stop (default), drop its training rows, or keep them",
            group=_SPLITS,
            choices=("stop", "drop", "keep"),
        ),
    )
    seed: int = setting(
        0,
        Rule(
            help="the seed of the shuffle (default 0); it has no effect on the splits",
            group=_SPLITS,
            metavar="N",
            kind=int,
            limits=(-(2**63), 2**63 - 1),
        ),
    )
    shuffle: bool = setting(
        True, Rule(help="shuffle the records across and within shards (default on)", group=_SPLITS, kind=bool)
    )
    shards: int | None = setting(
        None,
        Rule(
            help="the number of shards in a split (default: enough to keep each under 256 MB and 10,000 records)",
            group=_SPLITS,
            metavar="N",
            kind=int,
            limits=(1, MAX_SHARDS),
        ),
    )
    shard_by: str | None = setting(
        None,
        Rule(
            help="give each value of a column, or each source, its own shards, so new data rewrites no old one",
            group=_SPLITS,
            metavar="COLUMN|source",
            kind=str,
            parse=_parse_column,
        ),
    )
    compression: str = setting(
        "none", Rule(help="compress whole shards (default none)", group=_RECORDS, choices=("none", "gzip"))
    )
    limit: int | str | None = setting(
        None,
        Rule(
            help="build only so many rows, chosen by a hash of each key",
            group=_SPLITS,
            metavar="N|P%",
            parse=_parse_subset,
        ),
    )
    corrections: str | os.PathLike[str] | None = setting(
        None,
        Rule(help="a list of key,label,split,drop that is laid over the sources", group=_CURATING, metavar="FILE"),
    )
    class_map: str | Mapping[str, object] | None = setting(
        None,
        Rule(
            help="rename or merge classes; an empty NEW leaves the class out",
            group=_CURATING,
            metavar="FILE|OLD=NEW,...",
            parse=parse_class_map,
        ),
    )
    where: str | None = setting(
        None,
        Rule(
            help="keep the rows for which it holds, as in \"age >= 18 and site in ('a', 'b')\"",
            group=_CURATING,
            metavar="EXPRESSION",
            kind=str,
            parse=lambda _, text: Where(text).text,
        ),
    )
    max_per_class: int | None = setting(
        None,
        Rule(
            help="keep a stable subset of each class's training rows",
            group=_CURATING,
            metavar="N",
            kind=int,
            limits=(1, 2**31),
        ),
    )
    max_rejects: int | str = setting(
        0,
        Rule(help="how many bad rows may be left out (default 0)", group=_RUNNING, metavar="N|P%", parse=_parse_limit),
    )

    def __post_init__(self) -> None:
        if self.preprocess is not None:  # once, since workers may not have its file
            object.__setattr__(self, "preprocess", Preprocess.of(self.preprocess))
        recipe = self.recipe(Form.ENCODED)  # this checks each setting by itself
        if recipe.encoding == "original" and recipe.size:
            raise UsageError("--encoding original stores files as they are; drop --size, or use --encoding jpeg or png")
        if len(recipe.bands or ()) == 4 and self.channels not in (None, 4):
            raise UsageError(f"--bands names four bands, which --channels {self.channels} cannot hold; drop --channels")
        if recipe.encoding == "jpeg" and recipe.channels == 4:
            raise UsageError("JPEG cannot hold four channels; use --encoding png or raw")
        if recipe.size is None and self.fit != "stretch":
            raise UsageError(f"--fit {self.fit} needs a --size to fit to")
        if self.schema in (DETECTION, SEGMENTATION) and recipe.encoding not in FILE_ENCODINGS:
            raise UsageError(f"--schema {self.schema} holds JPEG or PNG files; use --encoding jpeg, png or original")
        if self.stratify and self.split is None:
            raise UsageError("--stratify needs --split, such as --split train=0.9,val=0.1")
        feature_names(self.schema, self.rename, "train")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Spec) and parsed_values(self) == parsed_values(other)

    def __hash__(self) -> int:
        return hash(tuple(parsed_values(self).values()))

    @classmethod
    def of(cls, out: str | os.PathLike[str], version: int | str | None = None) -> "Spec":
        """The settings that a dataset was built with, and its class list."""
        given = open_version(out, version).manifest.spec_arguments()
        return cls(**{field.name: given[field.name] for field in dataclasses.fields(cls) if field.name in given})

    @property
    def stored_encoding(self) -> str:
        if self.schema in (DETECTION, SEGMENTATION) and not self.encoding:
            return "original" if self.size in (None, NATIVE) else "jpeg"
        return self.encoding or ("jpeg" if self.schema in ("imagenet", "tfds") else "raw")

    def recipe(self, form: Form = Form.ENCODED) -> Recipe:
        """Bare pixels, and files that are stored as they are, keep their own size and channels by default."""
        parsed = parsed_values(self)
        values: dict[str, Any] = {field.name: parsed[field.name] for field in dataclasses.fields(self.recipe_type)}
        values["encoding"] = self.stored_encoding
        if form is not Form.PIXELS and self.stored_encoding != "original":
            values["size"] = values["size"] or (NATIVE if self.schema in (DETECTION, SEGMENTATION) else _DEFAULT_SIZE)
            values["channels"] = self.channels or len(values["bands"] or "RGB")
        if values["size"] == NATIVE:
            values["size"] = None
        if self.stored_encoding != "jpeg":
            values["quality"] = 0
        return self.recipe_type(**values)

    @property
    def repeated_class(self) -> str | None:
        """Only integer labels can tell two classes of one name apart."""
        return next((name for name, count in Counter(self.classes or ()).items() if count > 1 and name), None)

    @property
    def curates(self) -> bool:
        return any(getattr(self, name) is not None for name in curation.SETTINGS)

    def class_pairs(self) -> dict[str, str]:
        return {} if self.class_map is None else dict(parse_class_map("--class-map", self.class_map))

    def recipes(self) -> dict[Form, Recipe]:
        return {form: self.recipe(form) for form in Form}

    def shares(self) -> dict[str, float]:
        """The splits that training rows are divided into."""
        if self.split is None:
            return {}
        return dict(_parse_shares("--split", self.split))

    def kept_rows(self) -> tuple[int, Fraction]:
        """The count and the share that --limit gives; zero for the one that it does not."""
        return _parse_limit("--limit", self.limit or 0)

    def reject_limit(self, listed: int) -> int:
        count, share = _parse_limit("--max-rejects", self.max_rejects)
        return count + math.floor(share * listed)

    def settings(self, form: Form) -> dict[str, object]:
        """What a manifest records: every setting that shapes the shards, as JSON gives it back."""
        recipe = self.recipe(form)
        values = recipe.recorded()
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            is_wanted = field.name in FORMAT_1_SETTINGS or value != field.default
            if is_wanted and field.name not in _NOT_RECORDED and not hasattr(recipe, field.name):
                values[field.name] = value
        values |= {name: list(value) for name, value in values.items() if isinstance(value, tuple)}
        if self.limit is not None:
            values["limit"] = str(self.limit)
        if self.class_map is not None:
            values["class_map"] = self.class_pairs()
        size = f"{recipe.size.width}x{recipe.size.height}" if recipe.size else NATIVE
        return values | {"size": size, "rename": dict(self.rename), "split": self.shares()}
