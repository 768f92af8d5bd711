"""Files appear whole or not at all."""

import errno
import signal
import subprocess
import sys

import pytest

from ventrax import io

WRITER = """
import os, resource, signal, sys
from pathlib import Path
import numpy as np
from ventrax import io

path, fate = Path(sys.argv[1]), sys.argv[2]
if fate != "killed":  # a limit on file size fails a write as a full disk does
    resource.setrlimit(resource.RLIMIT_FSIZE, (int(fate), int(fate)))
try:
    with io.replacing(path) as (draft,), io.write_store(draft, "sweep") as store:
        store.array("values", np.arange(50_000))
        store.array("labels", ["label"] * 1000)
        store.rows("features", (10, 1000), "images units")[5:] = 1
        if fate == "killed":
            os.kill(os.getpid(), signal.SIGKILL)
except OSError as error:
    print(error.errno, error.filename)
"""


@pytest.fixture
def earlier(tmp_path):
    (tmp_path / "results.h5").write_text("earlier")
    return tmp_path / "results.h5"


def write_in_a_process(path, fate):
    return subprocess.run([sys.executable, "-c", WRITER, path, fate], capture_output=True, text=True, timeout=60)


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir() if path.is_file()}


def test_files_take_their_places_only_once_all_are_written(earlier, tmp_path):
    other = tmp_path / "new" / "scores.csv"
    with io.replacing(earlier, other) as drafts:
        for draft in drafts:
            draft.write_text("later")
        assert (earlier.read_text(), other.exists()) == ("earlier", False)
    assert (contents(tmp_path), contents(other.parent)) == ({"results.h5": "later"}, {"scores.csv": "later"})


@pytest.mark.parametrize("error", [KeyboardInterrupt("stop"), OSError("stop")])
def test_an_error_passes_unchanged_and_leaves_only_the_earlier_file(earlier, tmp_path, error):
    with pytest.raises(type(error), match=r"^stop$"), io.replacing(earlier) as (draft,):
        draft.write_text("half")
        raise error
    assert contents(tmp_path) == {"results.h5": "earlier"}


def test_one_unwritten_file_holds_back_the_others(earlier, tmp_path):
    with pytest.raises(FileNotFoundError), io.replacing(earlier, tmp_path / "scores.csv") as (draft, _):
        draft.write_text("later")
    assert contents(tmp_path) == {"results.h5": "earlier"}


def test_two_writers_do_not_share_a_draft(earlier, tmp_path):
    with io.replacing(earlier) as (slow,):
        slow.write_text("slow")
        with io.replacing(earlier) as (quick,):
            quick.write_text("quick")
        assert earlier.read_text() == "quick"
    assert contents(tmp_path) == {"results.h5": "slow"}


def test_a_killed_run_leaves_the_earlier_file_and_a_recognisable_draft(earlier, tmp_path):
    assert write_in_a_process(earlier, "killed").returncode == -signal.SIGKILL
    assert earlier.read_text() == "earlier"
    assert len(list(tmp_path.glob(io.DRAFTS))) == len(list(tmp_path.iterdir())) - 1 == 1


@pytest.mark.parametrize("room", ["100", "100000", "420000", "440000"])
def test_a_full_disk_is_an_error_that_names_the_folder(earlier, tmp_path, room):
    run = write_in_a_process(earlier, room)
    assert (run.returncode, run.stdout.strip(), run.stderr) == (0, f"{errno.EFBIG} {tmp_path}", "")
    assert contents(tmp_path) == {"results.h5": "earlier"}
