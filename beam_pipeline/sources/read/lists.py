"""Label lists and tables."""

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from beam_pipeline import storage
from beam_pipeline.errors import Rejected
from beam_pipeline.model.annotation import DETECTION, SEGMENTATION, Annotation
from beam_pipeline.model.refs import Form
from beam_pipeline.model.sample import PassedOver, Sample, normal_text
from beam_pipeline.sources.description import ListDescription, PixelColumns
from beam_pipeline.sources.read.list_parts import divided, is_worth_dividing, measured
from beam_pipeline.sources.read.masks import mask_folder, with_mask
from beam_pipeline.sources.read.paths import ANY_FOLDER, PathResolver
from beam_pipeline.sources.read.roles import RoleReader, roles_in_words
from beam_pipeline.sources.read.rows import ListRow, check_header, list_rows, place_of, syntax_in_words
from beam_pipeline.sources.read.second_list import cells_by_id, id_of, joined_columns
from beam_pipeline.sources.read.source import WHOLE, Part, Reader
from beam_pipeline.sources.values import RawCell, cell_text, is_blank, unpacked
from beam_pipeline.wording import shape_text

_WIDE = 500  # cells


class ListSource(Reader[ListDescription]):
    def __init__(self, description: ListDescription) -> None:
        super().__init__(description)
        check_header(self.path, description.syntax)
        images, second, label = description.images, description.second_list, description.roles.label
        self._columns = joined_columns(description.syntax.columns, second)
        self._roles = RoleReader(description.roles, self._columns)
        self._paths = images and PathResolver(images, self._columns)
        self._masks = description.mask_column and PathResolver(description.mask_column, self._columns)
        if not images:
            self.form = Form.PIXELS if description.pixels else Form.NONE
        if label:
            self.label_type, self.classes = label.type, tuple(map(str, label.flags))
        if description.masks or description.mask_column:
            self.schema = SEGMENTATION
        elif description.roles.objects:
            self.schema = DETECTION
        has_index = images and (images.pattern.startswith(ANY_FOLDER) or storage.is_in_archive(images.root))
        self.rounds = int(not second and not has_index and is_worth_dividing(self.path, description.syntax))
        if description.pixels or len(self._columns) > _WIDE:
            self.batch_rows = 64

    def in_words(self) -> str:
        description = self.description
        words = [syntax_in_words(description.syntax)]
        if self._paths:
            words.append(self._paths.in_words())
        if description.pixels:
            words.append(f"pixels: {shape_text(description.pixels.shape)} from {description.pixels.first}")
        if second := description.second_list:
            words.append(f"joined to {storage.shortened(second.path)} on {second.own_id}")
        if description.masks:
            words.append(f"masks: {storage.shortened(description.masks.mask_path)}")
        if description.mask_column:
            words.append(f"masks: the column {description.mask_column.column}")
        words += roles_in_words(description.roles)
        return "; ".join(word for word in words if word != "no labels" or not self.schema)

    def files_read(self, part: Part | None = None) -> list[str]:
        return [self.path, second.path] if (second := self.description.second_list) else [self.path]

    def places(self) -> list[str]:
        description, places = self.description, [self.path]
        if self._paths:
            first = next((sample.path for sample in self.listed_images() if not sample.problem), "")
            places.append(first or self._paths.root)
        if description.second_list:
            places.append(description.second_list.path)
        if description.masks:
            places.append(mask_folder(description.masks))
        return [*places, self._masks.root] if self._masks else places

    def parts(self, is_parallel: bool = False) -> list[Part]:
        return divided(self.path, self.description.syntax) if is_parallel else [WHOLE]

    def refine(self, part: Part, may_divide: bool) -> Iterator[Part]:
        yield measured(self.path, self.description.syntax, part, counts_rows=self._paths is None)

    def read(self, part: Part = WHOLE) -> Iterator[Sample | PassedOver]:
        paths, second = self._paths, self.description.second_list
        joined = cells_by_id(second) if second else {}
        count, comments = part.rows_before, 0
        for row in list_rows(self.path, self.description.syntax, paths.is_found if paths else None, part):
            if row.is_comment:
                comments += 1
                continue
            try:
                yield self._sample(count, row, joined)
            except Rejected as reason:
                yield self.new_sample(row.line, "", self._path_of(row), str(reason))
            count += 1
        yield PassedOver(comments=comments)

    def _path_of(self, row: ListRow) -> str:
        """Of a row that is rejected."""
        if not self._paths or not row.cells:
            return ""
        if self._paths.is_found(row.cells):
            return self._paths.of_row(row.cells).path
        return cell_text(row.cells[self._paths.column])

    def _sample(self, count: int, row: ListRow, joined: dict[str, list[RawCell] | str]) -> Sample:
        if row.problem:
            raise Rejected(row.problem)
        description, cells = self.description, row.cells
        if second := description.second_list:
            own_id = id_of(cells[place_of(second.own_id, self._columns)], second.by_file_name)
            found = joined.get(own_id, f"{storage.shortened(second.path)} has no readable row with the id {own_id!r}")
            if isinstance(found, str):
                raise Rejected(found)
            cells = cells + found
        if not self._paths:
            key = normal_text(f"{storage.base_name(self.path)}#{count}")
            sample = self._roles.sample(self, row.line, key, "", cells, row.other_fields)
            if pixels := description.pixels:
                start = place_of(pixels.first, self._columns)
                return sample._replace(path=self.path, image=_image(pixels, cells[start : start + pixels.count]))
            return sample
        key, path = self._paths.of_row(cells)
        sample = self._roles.sample(self, row.line, key, path, cells, row.other_fields)
        if self._masks:
            if is_blank(cells[self._masks.column]):
                raise Rejected("the row names no mask")
            return sample._replace(annotation=Annotation(mask=self._masks.of_row(cells).path))
        return with_mask(sample, description.masks) if description.masks else sample


def _image(pixels: PixelColumns, cells: list[RawCell]) -> NDArray[np.generic]:
    values = unpacked(cells)
    if len(values) != math.prod(pixels.shape):
        raise Rejected(f"the row has {len(values):,} pixel values, not {math.prod(pixels.shape):,}")
    try:
        numbers = np.array(values, np.float32)
    except (ValueError, TypeError, OverflowError):
        raise Rejected("a pixel value is blank or no number; mend the row") from None
    if pixels.dtype == "|u1" and not np.isin(numbers, np.arange(256)).all():
        raise Rejected("a pixel value is no whole number from 0 to 255, as the others are")
    if pixels.is_channels_first:
        numbers = numbers.reshape(pixels.shape[-1], -1).T
    return numbers.astype(pixels.dtype).reshape(pixels.shape)
