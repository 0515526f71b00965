#!/usr/bin/python3
"""Prints docs/settings.md from the program's own tables.

Usage: tools/reference.py [PROGRAM] > docs/settings.md
"""

import csv
import io
import itertools
import subprocess
import sys
from pathlib import Path
from typing import Iterable

SETTINGS = """\
# Settings and columns

`tools/reference.py` writes this page from `nvlsim list settings` and `nvlsim list columns`.

A setting has one name everywhere: the flag `--micro-batch 2`, the column `micro_batch` in a
[job file](files.md), and the same column in a result. Flags beat the file, and an empty cell means the default.
Where a table gives no default, the meaning gives it in brackets; `nvlsim show platform NAME` and
`nvlsim show stack NAME` print those of a platform and a stack.

Switches take 0/1, on/off or true/false, and a bare flag means on. Sizes take units (`1.4TB`, `64MiB`; GB is 10^9
and GiB is 2^30). Bandwidths are for each direction. Indices count from 0.

A setting that can't apply to a job, such as `dispatcher` for a dense model or `nic_gbit_s` in one domain, draws a
warning and not an error, so that one sweep can span both kinds of job."""

COLUMNS = """\
## Result columns

A result row holds the settings that were given, then these columns, and the value of every setting as
`resolved_NAME`. So it is a job file that reproduces it. A figure that doesn't apply is empty, never 0.
The columns from `compute_s` to `peer_wait_s` are means over the GPUs, and add up to `step_time_s`."""

EXIT_CODES = """\
## Exit codes

| Code | Meaning |
|---|---|
| 0 | Done. For `sweep`, every job has a verdict, even if that is `oom` or `invalid` |
| 1 | A crash, timeout, deadlock or failed write |
| 2 | Bad usage or input, an invalid layout included |
| 3 | The job does not fit in memory, or no layout does |"""


def listed(program: str, kind: str) -> list[dict[str, str]]:
    text = subprocess.run([program, "list", kind, "--format", "csv"], check=True, capture_output=True, text=True)
    return list(csv.DictReader(io.StringIO(text.stdout)))


def table(header: list[str], rows: Iterable[list[str]]) -> str:
    lines = ["| " + " | ".join(cell.replace("|", "\\|").replace("*", "\\*") for cell in row) + " |"
             for row in [header, *rows]]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]])


def setting_row(setting: dict[str, str]) -> list[str]:
    choices = f"{setting['choices']}: " if setting["choices"] else ""
    return [f"`{setting['setting']}`", setting["default"], choices + setting["meaning"]]


def page(program: str) -> str:
    parts = [SETTINGS]
    for group, settings in itertools.groupby(listed(program, "settings"), lambda setting: setting["group"]):
        parts += [f"## {group}", table(["Setting", "Default", "Meaning"], map(setting_row, settings))]
    columns = ([f"`{column['column']}`", column["meaning"]] for column in listed(program, "columns"))
    return "\n\n".join([*parts, COLUMNS, table(["Column", "Meaning"], columns), EXIT_CODES])


if __name__ == "__main__":
    print(page(sys.argv[1] if sys.argv[1:] else str(Path(__file__).resolve().parent.parent / "build" / "nvlsim")))
