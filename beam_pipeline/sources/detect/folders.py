"""Account for every file of a folder or an archive, and describe what it holds."""

import glob
import itertools
import os
import posixpath
from collections.abc import Collection, Iterable, Iterator

from beam_pipeline import storage
from beam_pipeline.errors import UsageError
from beam_pipeline.model.annotation import DETECTION, SEGMENTATION
from beam_pipeline.sources.arguments import Named
from beam_pipeline.sources.description import (
    CocoDescription,
    Description,
    ListDescription,
    PerImageDescription,
    YoloDescription,
)
from beam_pipeline.sources.detect.arrays import sibling_labels
from beam_pipeline.sources.detect.class_lists import class_lists_in
from beam_pipeline.sources.detect.images import describe_images, listed_images
from beam_pipeline.sources.detect.inventory import Inventory, globs_for, globs_from, take_inventory
from beam_pipeline.sources.detect.other_files import by_format, list_argument, sort_other_files
from beam_pipeline.sources.detect.pairs import check_unpaired, mask_answers
from beam_pipeline.sources.detect.per_image import describe_per_image, devkit_masks, is_of_devkit, set_lists
from beam_pipeline.sources.detect.question import Ambiguous, Answer, Argument, DescribeFiles
from beam_pipeline.sources.detect.roles import NO_LABEL
from beam_pipeline.sources.detect.sidecars import sidecar_files
from beam_pipeline.sources.detect.splits import named_split
from beam_pipeline.sources.detect.subsets import find_branches
from beam_pipeline.sources.detect.yolo import class_list_of_folder, describe_label_folder
from beam_pipeline.sources.names import split_of_folder
from beam_pipeline.sources.read.exports.labelled import ExportFormat
from beam_pipeline.sources.read.exports.table import FORMATS, VOC
from beam_pipeline.sources.read.files import ignore_rule
from beam_pipeline.sources.read.yolo import label_file
from beam_pipeline.wording import counted, first_few

_OF_RECORDS = ("features.json", "manifest.json", "_stats.json", "_info.json", ".labels.txt")
_OF_LABELS = (".txt", ".csv", ".tsv", ".json", ".jsonl", ".xml", ".mat", ".xlsx")


def describe_folder(argument: Argument, describe_files: DescribeFiles) -> list[Description]:
    split, options, inside = named_split(argument), argument.options, argument.path.rstrip("/") + "/"
    own = [path.removeprefix(inside) for path in options.curation_files if path.startswith(inside)]
    argument = _ignoring(argument, own)
    argument, inventory = _inside_wrapper(argument, take_inventory(argument))
    if inventory.images and options.label_type in ("none", "folder"):  # no file has anything to say
        return [describe_images(argument, inventory, split, unread=inventory.others)]
    return _Folder(argument, inventory, describe_files).describe(split)


def _ignoring(argument: Argument, names: list[str]) -> Argument:
    return argument.with_options(ignore=(*argument.options.ignored, *map(glob.escape, names)))


def _inside_wrapper(argument: Argument, inventory: Inventory) -> tuple[Argument, Inventory]:
    """Packing a folder puts its name before every member. One class's folder would hold only images."""
    names = [*inventory.images, *inventory.others]
    first, last = min(names, default=""), max(names, default="")
    shared = os.path.commonprefix([first.split("/")[:-1], last.split("/")[:-1]])  # noqa: RUF071 (of lists)
    wrapper = "/".join(itertools.takewhile(lambda folder: not split_of_folder(folder), shared))
    if wrapper and any(name.endswith(".txt") for name in inventory.others):  # obj.names lies above obj/
        above = ("/".join(shared[:depth]) for depth in range(wrapper.count("/") + 1))
        wrapper = next((one for one in above if class_lists_in(argument.inside(one).path)), wrapper)
    inner = inventory.below(wrapper)
    tops = {name.partition("/")[0] if "/" in name else "" for name in inner.images}
    has_structure = inner.others or ("" not in tops and (len(tops) > 1 or any(map(split_of_folder, tops))))
    if not wrapper or not has_structure or argument.options.masks is not None:
        return argument, inventory
    return argument.inside(wrapper).with_options(ignore=globs_from(argument.options.ignored, wrapper + "/")), inner


class _Folder:
    """A folder whose other files may say something about its images."""

    def __init__(self, argument: Argument, inventory: Inventory, describe_files: DescribeFiles) -> None:
        self.argument, self.inventory, self.describe_files = argument, inventory, describe_files
        self.others = sort_other_files(argument, inventory)
        self.exports = by_format(argument, self.others.exports)

    def describe(self, split: str | None) -> list[Description]:
        argument, inventory, others = self.argument, self.inventory, self.others
        if not inventory.images and not any(FORMATS[name].ending for name in self.exports):  # those may hold theirs
            return self._describe_packed()
        passed_over = others.class_tables + others.yaml
        chosen, files = self._the_format()
        unread = {*others.unread, *others.packed, *others.yolo_rows, *others.yaml, *others.exports} - set(files)
        sidecars = sidecar_files(inventory, sorted(unread - set(others.yolo_rows))) if chosen in ("", "lists") else []
        if not chosen and argument.options.masks is None:  # its answer may leave the other files behind
            check_unpaired(argument, inventory, is_glob=False)
        self._check_all_read(sorted(unread - set(sidecars)))
        found = self._describe_format(chosen)
        lists = [
            one for one in found if isinstance(one, ListDescription) and not (one.mask_column or one.roles.objects)
        ]
        if len(lists) == len(found):
            self._check_no_overlap(lists)
            return [describe_images(_ignoring(argument, passed_over), inventory, split, lists=lists, sidecars=sidecars)]
        self._check_all_read(sidecars)
        self._check_no_overlap(one for one in found if not isinstance(one, PerImageDescription | YoloDescription))
        self._check_all_images_used(found)
        return found

    def _describe_packed(self) -> list[Description]:
        """A folder without loose images holds them in archives, tables, arrays or records."""
        argument, others = self.argument, self.others
        annotations = [*others.coco, *others.exports, *others.yaml]
        labels = {sibling_labels(argument.path_of(name)) for name in others.packed}
        if packed := [name for name in others.packed if argument.path_of(name) not in labels]:
            rest = (*others.unread, *annotations, *others.yolo_rows, *others.lists)
            unread = [name for name in rest if not name.endswith(_OF_RECORDS) and argument.path_of(name) not in labels]
            self._check_all_read(unread)
            return self.describe_files(list(map(argument.inside, packed)))
        problem = f"{argument.name}: there are no images in {argument.path}"
        if self.inventory.others:
            problem += f"; it holds other files, such as {first_few(list(map(repr, self.inventory.others)), 4)}"
        files = map(argument.inside, (annotations + others.lists)[:8])
        raise Ambiguous(problem, (Answer(f"{one.name} names the images", sources=[one.named()]) for one in files))

    def _the_format(self) -> tuple[str, list[str]]:
        """The one way in which the folder is annotated, if any, with its files."""
        formats = self._formats()
        if len(formats) <= 1:
            return next(iter(formats.items()), ("", []))
        titled = {FORMATS[name].title if name in FORMATS else name: files for name, files in formats.items()}
        every_file = {name for files in formats.values() for name in files}
        answers = [
            self._without(every_file - set(files), f"{title} ({first_few(files, 2)}) is read")
            for title, files in titled.items()
        ]
        raise Ambiguous(f"{self.argument.name} is annotated in several ways: {', '.join(titled)}", answers)

    def _formats(self) -> dict[str, list[str]]:
        inventory, others, exports, formats = self.inventory, self.others, self.exports, {}
        if others.yaml and others.yolo_rows:
            texts = [name for name in others.lists if name.endswith(".txt")]
            formats["YOLO"] = [*others.yaml, *others.yolo_rows, *texts, *set_lists(others.unread)]
        elif self._has_label_files():
            formats["YOLO"] = others.yolo_rows + set_lists(others.lists)
        else:
            others.yaml = []  # class folders have such a file too
        if devkit_masks(inventory) and self.argument.options.masks is None:
            exports = {VOC: [], **exports}
        for name, files in exports.items():
            formats[name] = list(files)
            if FORMATS[name].ending:
                formats[name] += [*filter(is_of_devkit, inventory.others), *set_lists(inventory.others)]
                self._check_no_classes(FORMATS[name], files)
        if others.coco:
            formats["COCO"] = others.coco
        taken = {name for files in formats.values() for name in files}
        if own := [name for name in others.lists if name not in taken]:
            formats["lists"] = others.lists = own
        return formats

    def _has_label_files(self) -> bool:
        """Rows of numbers may be anything, unless a class list or a flag says that they are YOLO's."""
        argument, rows = self.argument, self.others.yolo_rows
        if not rows or not any(label_file(argument.path_of(name)) for name in self.inventory.images):
            return False
        return argument.options.schema == DETECTION or bool(class_list_of_folder(argument, rows))

    def _describe_format(self, chosen: str) -> list[Description]:
        argument, others = self.argument, self.others
        if chosen in FORMATS and FORMATS[chosen].ending:
            return list(describe_per_image(argument, self.inventory, chosen, self.exports.get(chosen, [])))
        if chosen == "YOLO" and not others.yaml:
            return [describe_label_folder(argument, self.inventory, others.yolo_rows, set_lists(others.lists))]
        names = {"COCO": others.coco, "YOLO": others.yaml, "lists": others.lists, **self.exports}.get(chosen, [])
        files = [list_argument(argument, name) if chosen == "lists" else argument.inside(name) for name in names]
        try:
            return self.describe_files(files)
        except Ambiguous as question:
            if others.lists:
                question.answers = self._for_the_folder(question.answers)
            raise

    def _for_the_folder(self, answers: list[Answer]) -> list[Answer]:
        """Two flags mean something else for a folder than for a list in it."""
        argument, changed = self.argument, []
        for answer in answers:
            if answer.options == NO_LABEL.options:
                answer = answer._replace(options={"label_column": "none"})
            elif "root" in answer.options and not answer.sources:
                answer = answer._replace(sources=[argument.inside(name).named() for name in self.others.lists])
            changed.append(answer)
        is_about_root = any("root" in answer.options for answer in answers)
        masks = list(mask_answers(argument, self.inventory)) if is_about_root else []  # a list's ids match them too
        return masks if masks and argument.options.schema == SEGMENTATION else masks + changed

    def _without(self, names: Collection[str], reading: str) -> Answer:
        return Answer(reading, {"ignore": globs_for(names, self.inventory)})

    def _as_sources(self, paths: Iterable[str]) -> list[Named]:
        return [Named(self.argument.split, storage.shortened(path), {}) for path in paths]

    def _paths_in(self, description: Description) -> set[str]:
        samples = listed_images(self.argument, description)
        masks = {one.annotation.mask for one in samples if one.annotation}
        return ({one.path for one in samples} | masks) - {""}

    def _check_no_classes(self, tool: ExportFormat, files: list[str]) -> None:
        argument, images, kind = self.argument, self.inventory.images, tool.ending[1:].upper()
        are_beside = set(map(posixpath.dirname, files)) <= set(map(posixpath.dirname, images))
        if not files or not are_beside or argument.options.schema in (DETECTION, SEGMENTATION):
            return
        if any(len(branch.classes) > 1 for branch in find_branches(argument, images, "none")):
            answers = [
                Answer(f"the {kind} files are read, for a detector", {"schema": DETECTION}),
                self._without(files, "the folders are the classes"),
            ]
            problem = f"{argument.name} has both class folders and {tool.title}'s {kind} files"
            raise Ambiguous(problem, answers, needs_user=True)

    def _check_all_read(self, unread: list[str]) -> None:
        if not unread:
            return
        argument, others = self.argument, self.others
        answers = [self._without(unread, f"{first_few(unread, 3)} is no part of the dataset")]
        if packed := [name for name in unread if name in others.packed]:
            sources = [argument.inside(name).named() for name in packed[:200]]
            answers.append(Answer(f"only {first_few(packed, 3)} is read", sources=sources))
        evidence = [f"{name}: {others.reasons.get(name, 'it is not read')[:300]}" for name in unread[:4]]
        if set(unread) & set(others.yolo_rows):
            evidence.append(
                "YOLO's label files need a data.yaml, or a classes.txt with a name on each line, to name their classes"
            )
            answers.insert(
                0, Answer("they are YOLO's label files, and the classes have numbers", {"schema": DETECTION})
            )
        # Beside a COCO file, such files are usually captions, which a detector has no use for.
        may_be_labels = any(name.endswith(_OF_LABELS) for name in unread) and not others.coco
        problem = f"{argument.name} holds {counted(len(unread), 'file')} that the build cannot use"
        raise Ambiguous(problem, answers, evidence, needs_user=may_be_labels and bool(self.inventory.images))

    def _check_no_overlap(self, descriptions: Iterable[Description]) -> None:
        """Two files about the same images are two versions of the labels, or one of them repeats the others."""
        images = {one.path: self._paths_in(one) for one in descriptions}
        for one, other in itertools.combinations(images, 2):
            if len(images[one] & images[other]) * 2 > min(len(images[one]), len(images[other])):
                problem = f"{storage.shortened(one)} and {storage.shortened(other)} are about the same images"
                raise Ambiguous(problem, self._ways_without_overlap(images), needs_user=True)

    def _ways_without_overlap(self, images: dict[str, set[str]]) -> Iterator[Answer]:
        """As many of the files as share no image, or else each alone."""
        disjoint: list[str] = []
        for path in sorted(images, key=lambda path: len(images[path])):
            if all(images[path].isdisjoint(images[other]) for other in disjoint):
                disjoint.append(path)
        for paths in [sorted(disjoint), *([path] for path in list(images)[:8])]:
            sources = self._as_sources(paths)
            yield Answer(f"only {first_few([one.name for one in sources], 4)} is read", sources=sources)

    def _check_all_images_used(self, descriptions: list[Description]) -> None:
        argument, used = self.argument, set().union(*map(self._paths_in, descriptions))
        is_ignored = ignore_rule(argument.options.ignored, argument.path)
        if isinstance(descriptions[0], CocoDescription) and (listed := min(filter(is_ignored, used), default=None)):
            raise UsageError(f"--ignore matches {storage.shortened(listed)}, which the annotations name; narrow it")
        is_per_image = isinstance(descriptions[0], PerImageDescription)
        images = (name for name in self.inventory.images if not (is_per_image and is_of_devkit(name)))
        if not (unused := [name for name in images if argument.path_of(name) not in used]):
            return
        answer = self._without(unused, "those images are left out")
        if not answer.options["ignore"] and not is_per_image:
            files = [path for one in descriptions for path in (one.path, getattr(one, "keypoints_path", "")) if path]
            answer = Answer(answer.reading, sources=self._as_sources(files))
        problem = f"{argument.name}: no annotation names {counted(len(unused), 'image')}, such as {unused[0]}"
        raise Ambiguous(problem, [answer])
