"""Folders, archives and globs of images, with labels from their subfolders, from lists or from sidecars."""

import functools
import itertools
import shlex
from collections import defaultdict
from collections.abc import Iterable, Iterator

from beam_pipeline import storage
from beam_pipeline.errors import DataError, Rejected
from beam_pipeline.model.annotation import SEGMENTATION
from beam_pipeline.model.sample import PassedOver, Sample, normal_text
from beam_pipeline.sources.description import FolderDescription, Subset
from beam_pipeline.sources.names import is_clutter, is_training, names_only_a_split, parent_folder
from beam_pipeline.sources.read import files
from beam_pipeline.sources.read.cells import label_in_words, parse_label
from beam_pipeline.sources.read.lists import ListSource
from beam_pipeline.sources.read.masks import could_be_mask, mask_folder, with_mask
from beam_pipeline.sources.read.sidecars import with_sidecars
from beam_pipeline.sources.read.source import WHOLE, Part, Reader
from beam_pipeline.storage.base import PAGE
from beam_pipeline.storage.ranges import cuts_after

PART_NAMES = 5000
_LISTING_ROUNDS = 5  # each but the last cuts the longest range to about a tenth

_Rows = dict[str, list[tuple[Sample, bool]]]  # by path: the lists' rows, and whether each has a split of its own


@functools.lru_cache(maxsize=1024)
def _split_folder_in(folders: str) -> str | None:
    return next(filter(names_only_a_split, folders.split("/")), None)


class FolderSource(Reader[FolderDescription]):
    def __init__(self, description: FolderDescription) -> None:
        super().__init__(description)
        self._class_folders: dict[str, bool] = {}
        self._pattern = description.glob and storage.join(self.path, description.glob)
        self.name = storage.shortened(self._pattern or self.path)
        self._key_root = (description.key_root or self.path).rstrip("/") + "/"
        self._subsets = sorted(description.subsets, key=lambda subset: -len(subset.folder))
        self._lists = list(map(ListSource, description.lists))
        kinds: list[str] = [description.label.type] if description.label else []
        kinds += [one.label_type for one in self._lists if one.label_type not in ("none", "blank")]
        self.label_type = next(iter(kinds), "none")
        self.classes = tuple(dict.fromkeys(name for one in self._lists for name in one.classes))
        if description.sidecars and description.sidecars.classes:
            self.classes, self.declares_classes = description.sidecars.classes, True
        if description.masks:
            self.schema = SEGMENTATION
        if storage.lists_ranges(self.path) and not self._lists and any(itertools.islice(self._names(), PAGE - 1, PAGE)):
            self.rounds = _LISTING_ROUNDS

    def in_words(self) -> str:
        description, label = self.description, self.description.label
        words = ["image files" if self.split else "split folders"]
        if description.sidecars:
            words = [f"{words[0]} with {', '.join(description.sidecars.endings)} files"]
        if label:
            words.append(f"label: {next(iter(label.columns), 'the folder')} ({label_in_words(label)})")
        words += [f"{one.path.removeprefix(self.path + '/')} ({one.in_words()})" for one in self._lists]
        if description.masks:
            words.append(f"masks: {storage.shortened(description.masks.mask_path)}")
        if len(words) == 1:
            words.append("no labels")
        if description.ignore:
            words.append(f"ignored: {', '.join(description.ignore)}")
        return "; ".join(words)

    def files_read(self, part: Part | None = None) -> list[str]:
        archive = [self.path] if storage.is_in_archive(self.path) else []
        return [*archive, *(path for one in self._lists for path in one.files_read())]

    def places(self) -> list[str]:
        return [self.path, mask_folder(self.description.masks)] if self.description.masks else [self.path]

    def parts(self, is_parallel: bool = False) -> list[Part]:
        if not is_parallel:
            return [WHOLE]
        if self._pattern:
            glob = storage.RemoteGlob(self._pattern)
            return [Part(glob.start, glob.stop, is_measured=False)]
        return [Part("", is_measured=False)]

    def refine(self, part: Part, may_divide: bool) -> Iterator[Part]:
        stop = None if part.stop is None else str(part.stop)
        listed = (name for name, _ in storage.at(self.path).walk_range(self.path, str(part.start), stop))
        matches = storage.RemoteGlob(self._pattern).matches if self._pattern else bool
        while names := list(itertools.islice(listed, PART_NAMES)):
            kept = tuple(filter(matches, names))
            yield Part(names[0], names=kept, lines=sum(map(self._is_sample, kept)))
            if may_divide and len(names) == PART_NAMES:
                bounds = [names[-1] + "\x01", *cuts_after(self.path, names[0], names[-1], stop)]
                yield from (Part(a, b, is_measured=False) for a, b in zip(bounds, [*bounds[1:], stop], strict=True))
                return

    def read(self, part: Part = WHOLE) -> Iterator[Sample | PassedOver]:
        rows: _Rows = defaultdict(list)
        for one in self._lists:
            one.number, description = self.number, one.description
            has_split = bool(description.split or description.roles.split or description.split_folders == "follow")
            for item in one.read():
                if isinstance(item, Sample) and item.path:
                    rows[item.path].append((item, has_split))
                else:
                    yield item
        line, passed_over = part.lines_before, 0
        for name in self._names() if part.names is None else part.names:
            if self._is_sample(name):
                for sample in self._samples(name, rows):
                    line += 1
                    yield sample if sample.line else sample._replace(line=line)
            else:
                passed_over += self._is_passed_over(name)
        is_ignored = files.ignore_rule(self.description.ignore, self.path)
        for row, _ in (pair for path, pairs in rows.items() if not is_ignored(path) for pair in pairs):
            yield row._replace(problem=row.problem or f"no such image in {self.name}")
        yield PassedOver(passed_over)

    def _names(self) -> Iterable[str]:
        if self._pattern or self.description.files:
            paths = storage.expand(self._pattern) if self._pattern else self.description.files
            return (path[len(self.path.rstrip("/")) + 1 :] for path in paths)
        return storage.at(self.path).names(self.path)

    def _is_output_or_mask(self, path: str) -> bool:
        if self.output and path.startswith(self.output + "/"):
            return True
        masks = self.description.masks
        return masks is not None and masks.mask_path.startswith(self.path + "/") and could_be_mask(path, masks)

    def _is_left_aside(self, name: str, path: str) -> bool:
        ignore = self.description.ignore
        return is_clutter(name) or bool(ignore and files.ignore_rule(ignore, self.path)(path))

    def _is_sample(self, name: str) -> bool:
        path = storage.join(self.path, name)
        if self._is_left_aside(name, path) or self._is_output_or_mask(path):
            return False
        files.check_readable(self.path, name)
        return files.is_image_file(path)

    def _is_passed_over(self, name: str) -> bool:
        """For a file that is no sample. One that is neither read nor known not to matter stops the build."""
        path, sidecars = storage.join(self.path, name), self.description.sidecars
        is_read = any(one.path == path for one in self._lists) or (sidecars and name.endswith(sidecars.endings))
        if is_read or self._is_output_or_mask(path):
            return False
        if self._pattern or self._is_left_aside(name, path):
            return True
        if files.has_harmless_name(path) or files.is_empty(path) or files.is_note(path):
            return True
        raise DataError(
            f"{storage.shortened(path)} may hold labels, and is not read. Name it as the source, or leave it out with "
            f"--ignore {shlex.quote(name)}"
        )

    def _samples(self, name: str, rows: _Rows) -> list[Sample]:
        """The rows that are used are taken out of `rows`."""
        path = storage.join(self.path, name)
        key = normal_text(path.removeprefix(self._key_root) if path.startswith(self._key_root) else name)
        sample = self.new_sample(0, key, path)
        try:
            subset = next((subset for subset in self._subsets if name.startswith(subset.folder)), None)
            if subset is None:
                raise Rejected("the image lies outside the split folders; move it into one, or use --ignore")
            split = self.split or subset.split
            if self.description.split_folders != "ignore" and subset.labels != "lists" and is_training(split):
                split = self.split_by_folder(_split_folder_in(storage.parent(name[len(subset.folder) :])), split)
            if subset.labels != "lists":
                return [self._labelled(sample._replace(split=split), name, subset)]
            if path not in rows:
                raise Rejected("no list has a readable row for this image; add one, or use --ignore")
        except Rejected as reason:
            return [sample._replace(problem=str(reason))]
        found = []
        for row, has_split in rows.pop(path):
            own_split = row.split if has_split and not self.split else split
            found.append(row if row.problem else row._replace(key=key, split=own_split, source=self.name, line=0))
        return found

    def _labelled(self, sample: Sample, name: str, subset: Subset) -> Sample:
        description, rule = self.description, self.description.label
        if description.masks:
            return with_mask(sample, description.masks)
        if subset.labels == "sidecars" and description.sidecars:
            return with_sidecars(sample, description.sidecars, rule)
        if rule and subset.labels == "parent folder":
            return sample._replace(label=parse_label(rule, parent_folder(sample.path)))
        folder, is_in_one, _ = name[len(subset.folder) :].partition("/")
        if rule and subset.labels == "none" and is_in_one and self._is_class_folder(folder):
            raise Rejected("its split is described as having no labels; renew that with `shardwright describe`")
        if rule and subset.labels == "class folders":
            if not is_in_one:
                raise Rejected("the image lies outside the class folders; move it into one, or use --ignore")
            return sample._replace(label=parse_label(rule, folder))
        return sample

    def _is_class_folder(self, name: str) -> bool:
        if name not in self._class_folders:
            labelled = [one.folder for one in self.description.subsets if one.labels == "class folders"]
            paths = [storage.join(self.path, folder + name) for folder in labelled]
            self._class_folders[name] = any(storage.at(path).is_folder(path) for path in paths)
        return self._class_folders[name]
