"""Read every row of a label list or a table by its layout."""

import posixpath
from collections.abc import Iterator
from dataclasses import dataclass

from beam_pipeline.errors import Rejected
from beam_pipeline.inputs.array_files import changed_meanwhile
from beam_pipeline.inputs.files import file_version
from beam_pipeline.model.sample import DEFAULT_SPLIT, SPLIT_NAME, PassedOver, Sample, normal_text
from beam_pipeline.sources.lists.dividing import divided, measured
from beam_pipeline.sources.lists.join import Join
from beam_pipeline.sources.lists.layout import ListLayout
from beam_pipeline.sources.names import SPLIT_LIKE, parent_folder
from beam_pipeline.sources.source import WHOLE, Part, Source
from beam_pipeline.sources.values import RawCell, cell_text, is_blank, whole_number


@dataclass(kw_only=True)
class ListSource(Source):
    reading: ListLayout
    join: Join | None = None
    example_path: str = ""

    def layouts(self) -> dict[str, object]:
        return self.reading.recorded(self.path)

    def places(self) -> list[str]:
        return list(filter(None, (self.path, self.example_path, self.join.file.path if self.join else "")))

    def parts(self, is_parallel: bool = False) -> list[Part]:
        return divided(self.reading.file) if is_parallel else [WHOLE]

    def refine(self, part: Part, may_divide: bool) -> Iterator[Part]:
        yield measured(self.reading.file, part, counts_rows=self.reading.paths is None)

    def read(self, part: Part = WHOLE) -> Iterator[Sample | PassedOver]:
        paths, join, pixels = self.reading.paths, self.join, self.reading.pixels
        labels = join.load() if join else {}
        count, comments = part.rows_before, 0
        for row in self.reading.file.rows(paths.is_found if paths else None, part):
            if row.is_comment:
                comments += 1
                continue
            try:
                if row.problem:
                    raise Rejected(row.problem)
                cells = row.cells + join.cells_for(row.cells, labels) if join else row.cells
                sample = self._sample(count, row.line, cells, row.more)
                yield sample._replace(path=self.path, image=pixels.image(cells)) if pixels else sample
            except Rejected as reason:
                path = cell_text(row.cells[paths.column]) if paths and row.cells else ""
                yield Sample("", path, source=self.name, line=row.line, problem=str(reason), source_number=self.number)
            count += 1
        if part.version and file_version(self.path) != part.version:
            raise changed_meanwhile(self.path)
        yield PassedOver(comments=comments)

    def _sample(self, row: int, line: int, cells: list[RawCell], features: dict[str, RawCell] | None) -> Sample:
        roles, paths = self.reading.roles, self.reading.paths
        if paths is None:
            key, path = normal_text(f"{posixpath.basename(self.path)}#{row}"), ""
        elif is_blank(cells[paths.column]):
            raise Rejected("the row has no path")
        else:
            key, path = paths.rule.resolve(paths.text(cells))
        label = None
        if roles.label:
            label = roles.label.parse(roles.label_cell(cells) if roles.labels else parent_folder(path))
        elif roles.only_folder and normal_text(parent_folder(path)) != roles.only_folder:
            raise Rejected(
                f"the sampled rows all lie in {roles.only_folder}/, which was not taken for a label, and this one "
                "does not; use --label-type folder or --label-type none"
            )
        if roles.features:
            features = {rule.name: rule.parse(cells[rule.column]) for rule in roles.features} | (features or {})
        split = self.split or self._split(cells)
        group = None if roles.group is None else _group(cells[roles.group])
        return Sample(key, path, label, split, features or None, group, self.name, line, None, self.number)

    def _split(self, cells: list[RawCell]) -> str:
        roles = self.reading.roles
        name = DEFAULT_SPLIT if roles.split is None else cell_text(cells[roles.split])
        if name.lower() in SPLIT_LIKE:
            return name.lower()
        if not SPLIT_NAME.fullmatch(name):
            raise Rejected(f"{name!r} cannot name a split; use letters, digits and underscores only")
        if not roles.any_split_name:
            raise Rejected(f"{name!r} is no usual split; name the column with --split-column or --label-column")
        return name


def _group(cell: RawCell) -> str:
    if is_blank(cell):
        raise Rejected("the row has no value in the --split-by column")
    whole = whole_number(cell)  # 7 and 7.0 are one patient
    if whole is None:
        return normal_text(cell_text(cell))
    return str(whole)
