"""Tests that reruns have no side effects and are isolated from those of the first run."""

import os
import socket
import sqlite3
import tempfile
from contextlib import closing

import numpy as np
import pytest

from leakaudit.measure import driver
from leakaudit.measure.sandbox import os_confinement
from tests.measure.analyses import HOLD_OUT, SELECT, compute_reference_score

CORRECTED_SCORE = compute_reference_score(
    "A, B, a, b = train_test_split(X, y, random_state=0)\n"
    "honest = make_pipeline(SelectKBest(k=5), model).fit(A, a).score(B, b)"
)
IS_RERUN = f"import os\nis_rerun = os.getpid() != {os.getpid()}\n"


def snapshot_directory(folder):
    return {
        path: (path.is_file() and path.read_bytes(), path.stat().st_mtime_ns, path.stat().st_mode)
        for path in folder.rglob("*")
    }


@pytest.fixture
def run_isolated(run_measured, project, monkeypatch):
    """Wrap `run_measured` to assert that reruns do not modify the project directory."""
    folder, snapshots, original = project({}), [], driver._measure_leaks

    def snapshot_and_measure(*args):
        snapshots.append(snapshot_directory(folder))
        return original(*args)

    def run_analysis(code, **options):
        result = run_measured(code, **options)
        assert [snapshot_directory(folder)] == snapshots
        return result

    monkeypatch.setattr(driver, "_measure_leaks", snapshot_and_measure)
    return run_analysis


def test_file_mutations_are_redirected_to_overlay(run_isolated, project):
    folder = project({"log.txt": "old\n", "in/a.txt": "a", "gone.txt": "", "tree/b/c.txt": "c"})
    code = """
import glob, os, shutil
from pathlib import Path
with open("log.txt", "a") as log:
    log.write("new\\n")
assert Path("log.txt").read_text() == "old\\nnew\\n"
os.mkdir("out")
os.rename("in/a.txt", "out/a.txt")
shutil.copy2("out/a.txt", "out/b.txt")
os.chmod("log.txt", 0o600)
Path("gone.txt").unlink()
assert Path("tree/b/c.txt").read_text() == "c"
shutil.rmtree("tree")
os.rmdir("in")
assert sorted(glob.glob("**/*.txt", recursive=True)) == ["log.txt", "out/a.txt", "out/b.txt"]
os.chdir("out")
assert Path("../log.txt").exists() and Path("a.txt").read_text() == "a"
"""
    assert run_isolated(SELECT + code + HOLD_OUT).impact.honest == CORRECTED_SCORE
    assert (folder / "log.txt").read_text() == "old\nnew\n"


FRAME = "X = pd.DataFrame(X).add_prefix('x')\n"
ROUND_TRIPS = {
    "numpy": "np.save('x.npy', X)\nX = np.load('x.npy')\n",
    "pandas": FRAME + "X.to_csv('x.csv', index=False)\nX = pd.read_csv('x.csv')\n",
    "pyarrow": FRAME + "X.to_parquet('x.parquet')\nX = pd.read_parquet('x.parquet')\n",
}


@pytest.mark.parametrize(("library", "code"), ROUND_TRIPS.items(), ids=ROUND_TRIPS)
def test_rerun_reads_files_from_overlay(run_isolated, library, code):
    pytest.importorskip(library)
    assert run_isolated(SELECT + code + HOLD_OUT).impact.honest == CORRECTED_SCORE


WRITERS = {
    "pyarrow": """
import pyarrow as pa
with pa.OSFile("a.bin", "wb") as file:
    file.write(bytes([is_rerun]))
assert pa.memory_map("a.bin").read() == bytes([is_rerun])
table = pa.table({"a": [is_rerun]})
with pa.ipc.new_file("a.arrow", table.schema) as file:
    file.write(table)
assert pa.ipc.open_file("a.arrow").read_all() == table
""",
    "pyarrow.parquet": """
import pyarrow as pa
from pyarrow.parquet import read_table, write_table
write_table(pa.table({"a": [is_rerun]}), "a.parquet")
assert read_table("a.parquet")["a"][0].as_py() == is_rerun
""",
    "h5py": """
import h5py
with h5py.File("a.h5", "w") as file:
    file["a"] = is_rerun
with h5py.File("a.h5") as file:
    assert file["a"][()] == is_rerun
""",
    "tables": """
pd.DataFrame({"a": [is_rerun]}).to_hdf("a.h5", key="a")
assert pd.read_hdf("a.h5")["a"][0] == is_rerun
""",
    "xgboost": """
import xgboost
rounds = 1 + is_rerun
xgboost.XGBRegressor(n_estimators=rounds, n_jobs=1).fit([[0], [1]], [0, 1]).save_model("a.json")
assert xgboost.Booster(model_file="a.json").num_boosted_rounds() == rounds
""",
    "lightgbm": """
import lightgbm
data = lightgbm.Dataset(np.eye(30), np.arange(30.0))
lightgbm.train({"verbose": -1, "num_threads": 1}, data, 1).save_model("a.txt")
assert lightgbm.Booster(model_file="a.txt").num_trees() == 1
""",
    "polars": """
import polars
polars.DataFrame({"a": [is_rerun]}).write_parquet("a.parquet")
assert polars.read_parquet("a.parquet")["a"][0] == is_rerun
""",
    "matplotlib": """
from matplotlib.figure import Figure
Figure(figsize=(1, 1 + is_rerun)).savefig("a.png")
""",
}


@pytest.mark.parametrize(("library", "code"), WRITERS.items(), ids=WRITERS)
def test_native_writer_is_redirected_to_overlay(run_isolated, library, code):
    pytest.importorskip(library)
    assert run_isolated(IS_RERUN + code + SELECT + HOLD_OUT).impact.honest == CORRECTED_SCORE


def test_redirected_class_preserves_type_checks(run_isolated):
    pytest.importorskip("pyarrow")
    code = """
import pyarrow as pa
from pyarrow import OSFile
class Own(OSFile):
    pass
for cls in (OSFile, Own):
    with cls("a.bin", mode="wb") as file:
        file.write(bytes([is_rerun]))
    assert type(file) is cls and isinstance(file, pa.OSFile) and isinstance(file, pa.NativeFile)
    assert cls(path="a.bin").read() == bytes([is_rerun])
made = pa.input_stream("a.bin")
assert isinstance(made, OSFile) and issubclass(type(made), OSFile) and not isinstance(made, Own)
assert not isinstance(pa.BufferReader(b""), OSFile)
assert all(isinstance(entry, os.DirEntry) for entry in os.scandir())
"""
    assert run_isolated(IS_RERUN + code + SELECT + HOLD_OUT).impact.honest == CORRECTED_SCORE


def test_sqlite_database_is_copied_on_write(run_isolated, project):
    with closing(sqlite3.connect(project({}) / "lab.db")) as database:
        database.execute("create table runs (n)")
    code = """
import sqlite3
database = sqlite3.connect("lab.db")
database.execute("insert into runs values (1)")
database.commit()
assert database.execute("select count(*) from runs").fetchone() == (1,)
database.close()
"""
    assert run_isolated(code + SELECT + HOLD_OUT).impact.honest == CORRECTED_SCORE


def test_os_confinement_blocks_unknown_native_writer(run_isolated, project):
    project({"data.txt": "kept"})
    code = """
import ctypes
libc = ctypes.CDLL(None)
if is_rerun:
    results = libc.unlink(b"data.txt"), libc.creat(b"new.txt", 0o600), libc.chmod(b"data.txt", 0)
    assert results == (-1, -1, -1)
"""
    assert run_isolated(IS_RERUN + code + SELECT + HOLD_OUT).impact.honest == CORRECTED_SCORE


def test_unknown_native_reader_of_stale_file_prevents_measurement(run_isolated):
    code = "import ctypes\nnp.save('x.npy', X)\nctypes.CDLL(None).access(b'x.npy', 0)\n"
    assert "cannot be sent to the rerun's own copy" in run_isolated(SELECT + code + HOLD_OUT).reason


def test_subprocess_aborts_rerun_inside_try_block(run_isolated):
    code = """
import subprocess
try:
    subprocess.run("echo ran >> log.txt", shell=True)
except BaseException:
    pass
"""
    assert "starts another process" in run_isolated(code + SELECT + HOLD_OUT).reason


@pytest.fixture
def server():
    with socket.create_server(("127.0.0.1", 0)) as listening:
        listening.setblocking(False)
        yield listening


def test_network_connection_aborts_rerun(run_measured, server):
    code = f"import socket\nsocket.create_connection({server.getsockname()}).close()\n"
    assert "uses the network" in run_measured(code + SELECT + HOLD_OUT).reason
    server.accept()[0].close()
    with pytest.raises(BlockingIOError):
        server.accept()


def test_os_confinement_blocks_native_connection(run_measured, server):
    code = f"""
import ctypes, socket, struct
port, host = {server.getsockname()[1]}, socket.inet_aton("127.0.0.1")
address = struct.pack("=H", socket.AF_INET) + struct.pack("!H4s8x", port, host)
with socket.socket() as own:
    if ctypes.CDLL(None).connect(own.fileno(), address, len(address)):
        raise ConnectionError
"""
    assert run_measured(code + SELECT + HOLD_OUT).reason == "a rerun stopped with ConnectionError"
    server.accept()[0].close()
    with pytest.raises(BlockingIOError):
        server.accept()


def test_rerun_stops_at_score_with_detached_standard_streams(run_measured):
    before = (
        "import sys\nprint('said', file=sys.stderr)\nassert not (is_rerun and sys.stdin.read())\n"
    )
    after = "os.system('true')\n"
    run = run_measured(IS_RERUN + before + SELECT + HOLD_OUT + after)
    assert (run.impact.honest, run.err.count("said"), run.out.count("\n")) == (
        CORRECTED_SCORE,
        1,
        1,
    )


def test_rerun_reads_original_content_of_overwritten_input(run_isolated, project):
    np.save(project({}) / "x.npy", compute_reference_score("honest = X"))
    code = f"X = np.load('x.npy')\n{SELECT}np.save('x.npy', X)\n"
    assert run_isolated(code + HOLD_OUT).impact.honest == CORRECTED_SCORE


def test_rerun_ignores_cache_created_by_first_run(run_isolated):
    code = f"""
import os
if not os.path.exists("cache.npy"):
    {SELECT}    np.save("cache.npy", X)
X = np.load("cache.npy")
"""
    assert run_isolated(code + HOLD_OUT).impact.honest == CORRECTED_SCORE


def test_externally_modified_input_prevents_measurement(run_isolated, project):
    project({"k.txt": "5"})
    code = "import os\nk = open('k.txt').read()\n"
    run = run_isolated(code + SELECT + HOLD_OUT + "os.system('echo 5 > k.txt')\n")
    assert run.reason == "a file that the analysis reads has changed since the first run began"


def test_reruns_add_no_history_entries(run_isolated, project):
    folder = project({"pyproject.toml": "[tool.leakaudit]\nhistory = 'looks.txt'\n"})
    assert run_isolated(SELECT + HOLD_OUT).impact.honest == CORRECTED_SCORE
    assert len((folder / "looks.txt").read_text().strip().splitlines()) == 1


def test_rerun_is_aborted_after_timeout(run_measured, monkeypatch):
    monkeypatch.setattr(driver, "MIN_TIMEOUT_SECONDS", 0.2)
    monkeypatch.setattr(driver, "TIMEOUT_FACTOR", 0)
    code = "import threading\nif is_rerun:\n    threading.Event().wait()\n"
    assert "was given up after" in run_measured(IS_RERUN + code + SELECT + HOLD_OUT).reason


def test_measurement_is_skipped_without_os_confinement(run_measured, monkeypatch):
    monkeypatch.setattr(os_confinement, "_apply_landlock_rules", lambda own: None)
    assert "cannot keep a rerun from changing" in run_measured(SELECT + HOLD_OUT).reason


def test_scratch_directory_is_owner_only_and_removed(run_measured, monkeypatch, tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    code = (
        f"import os\n(own,) = os.scandir({str(scratch)!r})\nassert own.stat().st_mode & 0o77 == 0\n"
    )
    assert run_measured(code + SELECT + HOLD_OUT).impact.honest == CORRECTED_SCORE
    assert not list(scratch.iterdir())
