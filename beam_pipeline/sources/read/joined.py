"""Sources that list images and objects apart, in any order. The graph brings each image's together."""

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Iterator
from operator import attrgetter
from typing import NamedTuple, TypeVar

from beam_pipeline.model.annotation import DETECTION, Annotation, Instance
from beam_pipeline.model.sample import ObjectReject, PassedOver, Sample
from beam_pipeline.sources.description import Description
from beam_pipeline.sources.read.source import WHOLE, Part, Reader

_D = TypeVar("_D", bound=Description, covariant=True)


class Fragment(NamedTuple):
    image: str  # the id that joins them
    sample: Sample | None = None
    instance: Instance | None = None
    twin: str = ""  # the id of an object that a second file also describes
    is_second: bool = False


class JoinedSource(Reader[_D]):
    schema = DETECTION
    repeats_images = False  # each object's row names its image again

    @abstractmethod
    def fragments(self, part: Part) -> Iterator[Fragment]: ...

    def listed_images(self) -> Iterator[Sample]:
        """The first part names them all."""
        return (fragment.sample for fragment in self.fragments(self.parts()[0]) if fragment.sample)

    def read(self, part: Part = WHOLE) -> Iterator[Sample | PassedOver | ObjectReject]:
        """In memory. A build joins in its graph instead."""
        return self.assemble([fragment for part in self.parts() for fragment in self.fragments(part)])

    def assemble(self, fragments: list[Fragment]) -> Iterator[Sample | ObjectReject]:
        """`fragments` holds all of each image that it holds any of."""
        by_image: dict[str, list[Fragment]] = defaultdict(list)
        for fragment in fragments:
            by_image[fragment.image].append(fragment)
        for image, group in by_image.items():
            samples = sorted((one.sample for one in group if one.sample), key=lambda sample: sample.line)
            objects = _objects(group)
            if not samples:
                yield from (ObjectReject(self.name, one.line, "", f"no image has the id {image!r}") for one in objects)
                continue
            first, *others = samples
            if not self.repeats_images and others:
                problem = f"several images have the id {image!r}, so their objects cannot be told apart"
                first = first._replace(problem=problem)
                yield from (other._replace(problem=problem) for other in others)
            yield first._replace(annotation=(first.annotation or Annotation(self.name))._replace(objects=objects))


def _objects(group: list[Fragment]) -> tuple[Instance, ...]:
    seconds = {one.twin: one.instance for one in group if one.is_second and one.instance}
    objects = []
    for one in group:
        if one.instance and not one.is_second:
            second = seconds.pop(one.twin, None)
            objects.append(one.instance._replace(keypoints=second.keypoints) if second else one.instance)
    return (*sorted(objects, key=attrgetter("line")), *sorted(seconds.values(), key=attrgetter("line")))
