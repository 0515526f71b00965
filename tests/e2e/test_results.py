"""The studies in results/."""

import shutil
import subprocess
import sys

import pytest

STUDIES = ["eight_vs_72", "domain_size", "scaling", "precision", "trillion", "pool"]


def conclusions(root, folder):
    return subprocess.run([sys.executable, "-B", root / "tools" / "conclusions.py", "--folder", folder],
                          capture_output=True, text=True)


def test_the_page_says_what_the_tables_do(root):
    assert conclusions(root, root / "results").stdout == (root / "results" / "README.md").read_text()


def test_a_conclusion_that_no_longer_holds_is_not_written(root, tmp_path):
    folder = shutil.copytree(root / "results", tmp_path / "results")
    (folder / "trillion.csv").write_text((folder / "trillion.csv").read_text().replace(",oom,", ",ok,"))
    done = conclusions(root, folder)
    assert done.returncode == 1 and done.stdout == "" and "never trained" in done.stderr


@pytest.mark.parametrize("study", STUDIES)
def test_each_row_is_a_valid_job(nvlsim, root, study):
    path = root / "results" / f"{study}.csv"
    rows = nvlsim.rows("sweep --dry-run", path)
    assert [row["dp"] for row in rows] == [row["dp"] for row in nvlsim.table(path)]


@pytest.mark.parametrize("script, option", [("calibrate.sh", "--figures"), ("results.sh", "--studies")])
def test_a_misplaced_option_is_refused_before_anything_is_rewritten(root, tmp_path, script, option):
    (tmp_path / "tools").mkdir()
    copy = shutil.copy(root / "tools" / script, tmp_path / "tools")
    done = subprocess.run(["bash", copy, "measured", option], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 2 and f"tools/{script} [" in done.stderr
