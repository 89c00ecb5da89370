import pytest

from benchmarks.overlap import check_no_training_overlap


def test_overlap_check_rejects_training_cases_ignoring_case_and_punctuation(tmp_path):
    (tmp_path / "questions.tsv").write_text("label\ttext\nown\tWhere's my bike?\n")
    (tmp_path / "person.json").write_text('{"facts": [["I keep bees.", "What do I keep?"]]}')
    check_no_training_overlap(["Where is my van?"], tmp_path)
    with pytest.raises(SystemExit, match="2 evaluation cases"):
        check_no_training_overlap(["wheres my bike", "What do I keep", "Where is my van?"], tmp_path)
