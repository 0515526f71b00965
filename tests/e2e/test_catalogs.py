"""Catalogues and model files give what their presets do."""

import csv

import pytest
from conftest import Program

JOB = "run --model llama3-8b --layers 2 --gpus 2"


def save(nvlsim: Program, name: str, row: dict[str, str]) -> None:
    with open(nvlsim.folder / name, "w", newline="") as file:
        csv.writer(file).writerows([row.keys(), row.values()])


@pytest.mark.parametrize("kind, name", [("platform", "dgx-h100"), ("gpu", "gb300"), ("stack", "pytorch-2023")])
def test_a_renamed_copy_keeps_the_constants_fitted_to_its_preset(nvlsim: Program, kind: str, name: str) -> None:
    save(nvlsim, "fit.csv", {"constant": "gemm_efficiency", "scope": "dgx-h100", "value": "0.5"})
    save(nvlsim, "copy.csv", nvlsim.row(f"show {kind} {name} --catalog fit.csv") | {kind: "mine"})
    original = nvlsim.row(f"{JOB} --catalog fit.csv --{kind} {name}")
    assert nvlsim.row(f"{JOB} --catalog copy.csv --{kind} mine")["step_time_s"] == original["step_time_s"]
