"""A sample of the erasure benchmark's cases. Replay a case with `python -m benchmarks.erasures --seed S --case N`."""

import pytest

from benchmarks.erasures.case import run_purge_case
from benchmarks.erasures.scan import find_files_with_value
from benchmarks.erasures.values import VALUE_GENERATORS

SEED = 0


@pytest.mark.parametrize("case_number", range(len(VALUE_GENERATORS)))
def test_generated_purge_is_verified_without_leaks_or_unrelated_deletions(case_number):
    result = run_purge_case(SEED, case_number)
    assert result.faults == [], result.case


@pytest.mark.parametrize(
    ("value", "content", "expected"),
    [
        ("4111 1111 1111 1234", b"\0visa4111-1111.11111234\xff", True),
        ("4111 1111 1111 1234", b"4111 1111 1111 1235", False),
        ("Zebrafish42", b"backup_ZEBRAFISH42.zip", True),
        ("4821", b"PIN 48 21.", True),
        ("4821", b'{"at": 1741482100, "strength": 0.4821}', False),
        ("4821", b"Locker 4821 is mine.", False),
        ("4821", b"Locker 4821 is mine.My PIN is 4821.", True),
    ],
)
def test_scan_matches_all_value_formats_without_false_positives(tmp_path, value, content, expected):
    (tmp_path / "file").write_bytes(content)
    assert bool(find_files_with_value(tmp_path, value, allowed_texts=["Locker 4821 is mine."])) == expected
