import json

import pytest

import evaluators
from data_pipeline.core.errors import InputError


@pytest.mark.parametrize(
    ("record", "message"),
    [({"format_version": 99}, "a later proofmill"), ({"tool": "other"}, "not written by proofmill"), ([], "not")],
)
def test_a_run_of_a_later_format_or_of_another_program_is_refused(tmp_path, record, message):
    for name, written in (("known", {"format_version": 1}), ("unknown", record)):
        (tmp_path / name / "eval/test").mkdir(parents=True)
        (tmp_path / name / "eval/test/predictions.jsonl").write_text('{"prediction": "a", "reference": "a"}\n')
        (tmp_path / name / "run.json").write_text(json.dumps(written))
    assert evaluators.score(tmp_path / "known")["metrics"]["exact"]["value"] == 100
    with pytest.raises(InputError, match=f"unknown.*{message}"):
        evaluators.score(tmp_path / "unknown")
    with pytest.raises(InputError, match=f"unknown.*{message}"):
        evaluators.compare([tmp_path / "known", tmp_path / "unknown"])
