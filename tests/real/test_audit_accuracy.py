from benchmarks.bench import Bench
from benchmarks.curating import audit_copies, audit_digits
from tests.helpers import SHARED, put_list


def test_copies_of_photos_are_found_and_few_digits_pair_up(tmp_path):
    photos = put_list((path, 0) for path in sorted(SHARED.glob("photos/*.JPEG"))).resolve()
    bench = Bench(photos, tmp_path / "cache", tmp_path / "out", 1, 1, SHARED / "mnist/t10k-images-idx3-ubyte.gz")
    audit_copies(bench), audit_digits(bench)
    assert len(bench.targets) == 6 and [row for row in bench.targets if not row["met"]] == []
