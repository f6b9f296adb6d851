"""Where an image's class mask is."""

import posixpath

from beam_pipeline import storage
from beam_pipeline.model.annotation import Annotation
from beam_pipeline.model.sample import Sample
from beam_pipeline.sources.description import MaskPattern
from beam_pipeline.sources.names import stem_of


def mask_of(key: str, masks: MaskPattern) -> str:
    stem = stem_of(key.removeprefix(masks.image_folder) if masks.keeps_folders else posixpath.basename(key))
    return masks.mask_path.replace("{}", stem.removesuffix(masks.image_ending), 1)


def could_be_mask(path: str, masks: MaskPattern) -> bool:
    before, _, after = masks.mask_path.partition("{}")
    return path.startswith(before) and path.endswith(after)


def with_mask(sample: Sample, masks: MaskPattern) -> Sample:
    return sample._replace(annotation=Annotation(mask=mask_of(sample.key, masks)))


def mask_folder(masks: MaskPattern) -> str:
    return storage.parent(masks.mask_path.partition("{}")[0])
