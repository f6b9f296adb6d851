"""Every format by name. A file is of the first whose signature it has."""

from beam_pipeline.sources.read.exports.cvat import cvat_classes, is_cvat, read_cvat
from beam_pipeline.sources.read.exports.kitti import is_kitti, read_kitti
from beam_pipeline.sources.read.exports.label_studio import is_label_studio, label_studio_candidates, read_label_studio
from beam_pipeline.sources.read.exports.labelled import ExportFormat
from beam_pipeline.sources.read.exports.labelme import is_labelme, read_labelme
from beam_pipeline.sources.read.exports.panoptic import is_panoptic, panoptic_classes, read_panoptic
from beam_pipeline.sources.read.exports.run_lengths import is_run_lengths, read_run_lengths, run_length_candidates
from beam_pipeline.sources.read.exports.via import is_via, read_via, via_candidates
from beam_pipeline.sources.read.exports.voc import is_voc, read_voc

VOC, KITTI, RUN_LENGTHS = "voc", "kitti", "run-lengths"

FORMATS = {
    "cvat": ExportFormat("CVAT", is_cvat, read_cvat, classes=cvat_classes),
    VOC: ExportFormat("Pascal VOC", is_voc, read_voc, ".xml"),
    "labelme": ExportFormat("LabelMe", is_labelme, read_labelme, ".json"),
    KITTI: ExportFormat("KITTI", is_kitti, read_kitti, ".txt"),
    "label-studio": ExportFormat(
        "Label Studio", is_label_studio, read_label_studio, candidates=label_studio_candidates
    ),
    "via": ExportFormat("VIA", is_via, read_via, candidates=via_candidates),
    RUN_LENGTHS: ExportFormat("run-length CSV", is_run_lengths, read_run_lengths, candidates=run_length_candidates),
    "panoptic": ExportFormat("COCO panoptic", is_panoptic, read_panoptic, classes=panoptic_classes),
}
