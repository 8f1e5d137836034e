import subprocess
import sys

import pytest
from fixtures.counting import ROOT


def test_a_row_is_measured_beside_its_baseline():
    command = [sys.executable, "-m", "benchmarks", "score", "--only", "437 images"]
    table = subprocess.run(command, cwd=ROOT, check=True, capture_output=True, text=True).stdout
    header, _, row = (line.split(" | ") for line in table.splitlines() if line.startswith("|"))
    assert len(row) == len(header) and "MR^-2" in row[0]
    assert row[3].endswith(" s") and row[5].endswith("x")


def test_a_quick_wrong_answer_gets_no_row(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    from benchmarks.__main__ import line
    from benchmarks.harness import Measurement, Row

    row = Row("Work", "large", print, print, "Peer", share=0.5, tolerance=0.01)
    theirs = Measurement(4, 8, 1200, 100.0, 1)
    expected = "| Work | large | Peer | 8 s | 0.5 s | 16x | 1,200 | 30 |"
    assert line(row, Measurement(0.5, 1, 30, 100.5, 5), theirs) == expected
    with pytest.raises(ValueError, match="102"):
        line(row, Measurement(0.5, 1, 30, 102.0, 5), theirs)
