"""The promise: what worked in a release still works. tests/golden/README.md describes the files."""

import csv
import io
import re
import shlex
import shutil
from pathlib import Path

import pytest

GOLDEN = Path(__file__).resolve().parent.parent / "golden"


def paragraphs(name):
    text = re.sub(r"(?m)^#.*\n", "", (GOLDEN / name).read_text())
    return [paragraph.replace("\n  ", " ").splitlines() for paragraph in text.strip().split("\n\n")]


def lists(name):
    return {title: words.split() for lines in paragraphs(name) for title, words in (line.split(": ") for line in lines)}


def check_columns(header, names):
    """Columns may be added anywhere, but those promised keep their order."""
    promised = lists("columns.txt")
    promised["resolved"] = [f"resolved_{name}" for name in promised["settings"]]
    for name in names:
        assert [column for column in header if column in promised[name]] == promised[name]


def check_cells(rows, terms):
    for column, values in (term.split("=", 1) for term in terms):
        assert ",".join(row[column] for row in rows) == values, column


def check_values(rows, terms):
    for column, values in (term.split("=", 1) for term in terms):
        assert set(values.split(",")) <= {row[column] for row in rows}, column


@pytest.mark.parametrize("lines", paragraphs("commands.txt"), ids=lambda lines: lines[0][2:60])
def test_a_command_line_still_works(nvlsim, lines):
    shutil.copytree(GOLDEN / "files", nvlsim.folder, dirs_exist_ok=True)
    text = warnings = ""
    for line in lines:
        verb, *words = shlex.split(line)
        if verb == "$":
            code = int(words.pop()[1:]) if words[-1].startswith("!") else 0
            done = nvlsim("", *words, code=code)
            text, warnings = done.stdout, done.stderr
        elif verb == "in":
            text = (nvlsim.folder / words[0]).read_text()
        elif verb == "files":
            assert all((nvlsim.folder / name).stat().st_size > 0 for name in words)
        elif verb in ("says", "warns"):
            assert [word for word in words if word not in (text if verb == "says" else warnings)] == []
        elif verb == "columns":
            check_columns(next(csv.reader(io.StringIO(text))), words)
        else:
            {"cells": check_cells, "holds": check_values}[verb](list(csv.DictReader(io.StringIO(text))), words)


@pytest.mark.parametrize("command, flags", lists("flags.txt").items(), ids=lists("flags.txt"))
def test_a_command_keeps_its_flags(nvlsim, command, flags):
    if "SETTINGS" in flags:
        flags = flags + [f"--{name.replace('_', '-')}" for name in lists("columns.txt")["settings"]]
    assert set(flags) - {"SETTINGS"} <= set(re.findall(r"--?[a-z][a-z0-9-]*", nvlsim(f"{command} --help").stdout))


@pytest.mark.parametrize("kind, names", lists("presets.txt").items(), ids=lists("presets.txt"))
def test_presets_keep_their_names(nvlsim, kind, names):
    assert set(names) <= {next(iter(row.values())) for row in nvlsim.rows(f"list {kind}")}


@pytest.mark.parametrize("setting, words", lists("choices.txt").items(), ids=lists("choices.txt"))
def test_a_setting_keeps_its_choices(nvlsim, setting, words):
    offered = nvlsim("run --model llama3-8b", f"--{setting}", "?", code=2).stderr
    assert set(words) <= set(re.findall(r"[\w-]+", offered))
