"""Every format by name. A file is of the first whose signature it has."""

from beam_pipeline.sources.read.exports.labelled import ExportFormat
from beam_pipeline.sources.read.exports.voc import is_voc, read_voc

VOC = "voc"

FORMATS = {
    VOC: ExportFormat("Pascal VOC", is_voc, read_voc, ".xml"),
}
