"""What every kind of source offers the graph."""

import functools
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Generic, TypeVar

from beam_pipeline import storage
from beam_pipeline.errors import Rejected
from beam_pipeline.model.refs import Form
from beam_pipeline.model.sample import DEFAULT_SPLIT, ObjectReject, PassedOver, Sample
from beam_pipeline.sources.description import Description
from beam_pipeline.sources.names import is_training, names_only_a_split, split_of_folder
from beam_pipeline.storage.archives import ArchiveSetup
from beam_pipeline.storage.changes import Seen

_D = TypeVar("_D", bound=Description, covariant=True)


@dataclass(frozen=True)
class Part:
    """A range of a source's bytes, rows or names."""

    start: int | str = 0
    stop: int | str | None = None
    is_measured: bool = True  # else `refine` must look at it first
    lines: int = 0
    rows: int = 0
    runs_on: bool = False  # its last row may not end at `stop`
    names: tuple[str, ...] | None = None  # of a folder's files, once they are listed
    lines_before: int = 0
    rows_before: int = 0


WHOLE = Part()


class Reader(ABC, Generic[_D]):
    """It reads by a description. The launcher makes it, and it is small whatever the input's size."""

    # What its samples are like. Each kind sets those that apply to it.
    form = Form.ENCODED
    label_type = "none"
    classes: tuple[str, ...] = ()  # where the source itself fixes their order
    class_lists: Mapping[str, tuple[str, ...]] = {}  # if each of its files has its own
    declares_classes = False  # by name, unlike multi-hot flags, which have only their places
    schema: str | None = None  # that its annotations need
    class_ids: Mapping[int, str] = {}  # of objects or masks, where the source declares them
    keypoint_names: tuple[str, ...] = ()
    forbids_turning = False  # its annotations refer to the stored pixels, whatever their EXIF says
    rounds = 0  # of `refine`, for a source so large that several workers should read it
    has_parts = False  # without any round
    batch_rows = 1024

    # What the build tells it.
    number = 0
    output = ""  # the dataset's folder, which may lie in the source
    wants_outlines = False
    class_aliases: Mapping[str, str] = {}
    archives: ArchiveSetup | None = None  # if it reads from any
    seen: Mapping[str, Seen | None] = {}  # its `files_read`, as the launcher first saw them
    check_description: Callable[[], None] | None = None  # if the launcher only assumed it

    def __init__(self, description: _D) -> None:
        self.description = description
        self.path, self.split = description.path, description.split
        self.name = storage.shortened(description.path)

    @abstractmethod
    def in_words(self) -> str:
        """How it is read, for the summary."""

    @abstractmethod
    def read(self, part: Part = WHOLE) -> Iterator[Sample | PassedOver | ObjectReject]: ...

    def listed_images(self) -> Iterator[Sample]:
        """The samples, perhaps without their labels and objects, if that is quicker."""
        items = (item for part in self.parts() for item in self.read(part))
        return (item for item in items if isinstance(item, Sample))

    def image_ids(self) -> Iterator[tuple[str | int, str]]:
        """What each image's `source_id` comes from, a number or else its key, with its path."""
        for sample in self.listed_images():
            number = sample.annotation.source_id if sample.annotation else None
            if not sample.problem:
                yield sample.key if number is None else number, sample.path

    def files_read(self, part: Part | None = None) -> list[str]:
        """Those that must stay as they are until it, or a part of it, has been read. Folders among them do no harm."""
        return [self.path]

    def parts(self, is_parallel: bool = False) -> list[Part]:
        """Pieces that can be read at the same time."""
        return [WHOLE]

    def refine(self, part: Part, may_divide: bool) -> Iterator[Part]:
        """Measure a part, or a beginning of it, and divide the rest."""
        yield part

    def places(self) -> list[str]:
        """Where workers will read."""
        return [self.path]

    def new_sample(self, line: int, key: str = "", path: str = "", problem: str | None = None) -> Sample:
        return Sample(key, path, None, self.split or DEFAULT_SPLIT, None, None, self.name, line, problem, self.number)

    def split_of(self, key: str, path: str, label: object = None) -> str:
        """For a row that names no split of its own."""
        usual = self.split or DEFAULT_SPLIT
        if self.description.split_folders == "ignore":
            return usual
        return self.split_by_folder(split_folder(self.path, key, path, label), usual)

    def split_by_folder(self, folder: str | None, usual: str) -> str:
        if folder is None:
            return usual
        split = str(split_of_folder(folder))
        if self.description.split_folders == "follow":
            return split
        if names_only_a_split(folder) and not is_training(split):
            raise Rejected(
                f"the image lies in {folder}/, but its source goes to train; follow such folders with "
                "--split-column folder, or else put train= before the source"
            )
        return usual


Source = Reader[Description]


def split_folder(source: str, key: str, path: str, label: object = None) -> str | None:
    """The folder in an image's path that names a split. Those that hold the source too say nothing of one image."""
    in_key = 0 if key[:1] == "/" else key.count("/")
    for folder in _folders_that_name_splits(source, in_key, path.rpartition("/")[0]):
        if folder != label:
            return folder
    return None


@functools.lru_cache(maxsize=10_000)
def _folders_that_name_splits(source: str, in_key: int, folder: str) -> list[str]:
    folders = folder.split("/")
    shared = len(os.path.commonprefix([source.split("/"), folders]))  # noqa: RUF071 (of lists)
    key_start = max(shared, len(folders) - in_key)
    above_key = filter(names_only_a_split, folders[shared:key_start][-2:])
    return [*filter(split_of_folder, folders[key_start:]), *above_key]
