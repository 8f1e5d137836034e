import os
import shutil
import signal
import stat
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmdgcl.cli import main as cli
from mmdgcl.io.atomic import LEDGER_NAME, Output, atomic_path, fit_name
from mmdgcl.io.digests import file_digest


def write(path, text, origin="monday", **options):
    output = Output(path, origin, **options)
    with output.writing() as partial:
        partial.write_text(text)
    return output.path.name


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir() if path.name != LEDGER_NAME}


def test_only_an_unchanged_result_of_the_same_input_is_replaced(tmp_path, caplog):
    path = tmp_path / "a.csv"
    assert write(path, "1") == write(path, "2") == "a.csv" and not caplog.text
    assert Output(path, "monday").is_free() and not Output(path, "friday").is_free()
    assert write(path, "3", "friday") == write(path, "4", "friday") == "a-2.csv"
    path.write_text("5")
    assert write(path, "6") == "a-3.csv" and "a-3.csv" in caplog.text
    assert contents(tmp_path) == {"a.csv": "5", "a-2.csv": "4", "a-3.csv": "6"}


def test_an_unrecorded_file_is_the_users_unless_it_is_the_same(tmp_path):
    (tmp_path / "a.csv").write_text("1")
    (tmp_path / LEDGER_NAME).write_bytes(b'\xff{\n[]\n{"version": 1}\n')
    assert [write(tmp_path / "a.csv", text) for text in "21"] == ["a-2.csv", "a.csv"]


def test_the_stored_ledger_is_read(tmp_path):
    shutil.copy(Path(__file__).parents[1] / "samples/outputs_v1.jsonl", tmp_path / LEDGER_NAME)
    (tmp_path / "a.csv").write_text("1")
    assert write(tmp_path / "a.csv", "2") == "a.csv"


def test_a_folder_that_is_made_anew_starts_afresh(tmp_path):
    for origin in ("monday", "friday"):
        shutil.rmtree(tmp_path / "out", ignore_errors=True)
        assert {write(tmp_path / "out/a.csv", text, origin) for text in "123"} == {"a.csv"}


def test_an_edit_made_during_the_run_is_kept(tmp_path):
    write(path := tmp_path / "a.csv", "1")
    with Output(path, "monday").writing() as partial:
        partial.write_text("2")
        path.write_text("edited")
    assert contents(tmp_path) == {"a.csv": "edited", "a-2.csv": "2"}


def test_runs_at_one_time_keep_all_their_results(tmp_path):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda text: write(tmp_path / "a.csv", text, text), "01234567"))
    assert sorted(contents(tmp_path).values()) == list("01234567")


def test_an_interrupted_result_is_kept_but_replaces_no_finished_one(tmp_path):
    def interrupted(growing):
        output = Output(tmp_path / "a.csv", "monday", growing=growing)
        with pytest.raises(KeyboardInterrupt), output.writing() as partial:
            partial.write_text("half")
            raise KeyboardInterrupt
        return contents(tmp_path)

    assert interrupted(growing=False) == {}
    assert interrupted(growing=True) == {"a.csv": "half"}
    write(tmp_path / "a.csv", "whole")
    assert interrupted(growing=True) == {"a.csv": "whole", "a-2.csv": "half"}


@given(st.text("aé人😀", min_size=1, max_size=300))
def test_long_names_fit_and_stay_apart(stem):
    first, second = (fit_name(f"{stem}{mark}{stem}.points.csv") for mark in "12")
    assert first != second and first.endswith(".points.csv") and len(first.encode()) <= 248


def test_the_longest_names_can_be_written(tmp_path):
    with atomic_path(tmp_path / ("a" * 251 + ".csv")) as partial:
        partial.write_text("0")
    assert len({write(tmp_path / ("a" * 300 + ".csv"), text, text) for text in "12"}) == 2


@pytest.mark.skipif(sys.platform == "win32", reason="POSIX file modes")
def test_a_private_file_is_never_readable_by_others(tmp_path):
    with atomic_path(tmp_path / "a", private=True) as partial:
        assert stat.S_IMODE(partial.stat().st_mode) == 0o600
        partial.write_text("1")
    write(tmp_path / "b", "1", private=True)
    assert {stat.S_IMODE((tmp_path / name).stat().st_mode) for name in "ab"} == {0o600}


def test_a_sampled_digest_tells_long_recordings_apart(tmp_path):
    digests = set()
    for size, last in [(20 << 20, b"a"), (20 << 20, b"b"), (21 << 20, b"a")]:
        with open(tmp_path / "clip", "wb") as file:
            file.seek(size)
            file.write(last)
        digests.add(file_digest(tmp_path / "clip", sampled=True))
    assert len(digests) == 3


@pytest.mark.skipif(sys.platform == "win32", reason="POSIX signals")
@pytest.mark.parametrize(("name", "code"), [("SIGINT", 130), ("SIGTERM", 143), ("SIGHUP", 129)])
def test_a_signal_keeps_the_work_and_leaves_no_partial_file(tmp_path, monkeypatch, name, code):
    number = getattr(signal, name)

    def run(args):
        with (
            atomic_path(tmp_path / "state") as state,
            Output(tmp_path / "a.csv", "", growing=True).writing() as rows,
        ):
            state.write_text("half")
            try:
                os.kill(os.getpid(), number)
            finally:
                if name != "SIGINT":
                    os.kill(os.getpid(), number)
                rows.write_text("rows")

    default = signal.default_int_handler if name == "SIGINT" else signal.SIG_DFL
    before = signal.signal(number, default)
    monkeypatch.setattr("mmdgcl.cli.check.run", run)
    try:
        assert cli.main(["check", "."]) == code
    finally:
        assert signal.signal(number, before) == default
    assert contents(tmp_path) == {"a.csv": "rows"}
