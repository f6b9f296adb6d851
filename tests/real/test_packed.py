"""The facts are those of each folder's SOURCE.txt."""

from beam_pipeline import Records
from tests.helpers import SHARED, build, tf_features, tf_payloads, tf_records

COUNTS = {0: 7, 1: 12, 2: 7, 3: 11, 4: 12, 5: 6, 6: 10, 7: 14, 8: 2, 9: 9}


def test_webdataset_and_hugging_face_hold_the_same_digits():
    options = {"size": 28, "channels": 1, "shuffle": False}
    build(SHARED / "packed/webdataset/sample.tgz", "tar", **options)
    build(SHARED / "packed/parquet-made", "table", **options)
    assert Records("tar").class_counts == Records("table").class_counts == COUNTS
    assert [image.tobytes() for image, _ in Records("tar")] == [image.tobytes() for image, _ in Records("table")]
    assert Records("table").classes[9] == "nine"


def test_other_tools_records():
    flowers = SHARED / "tfrecords/slim_flowers_validation_00001-of-00005.tfrecord"
    assert build(flowers, size=None, encoding="original", shuffle=False).splits == {"validation": 70}
    before = [(one["image/encoded"], one["image/class/label"]) for one in map(tf_features, tf_payloads([flowers]))]
    assert [(one["image_raw"], one["label"]) for one in tf_records()] == before
    assert build(SHARED / "tfrecords/qini7_test.tfrecords", "digits", shape="32x32").written == 946
