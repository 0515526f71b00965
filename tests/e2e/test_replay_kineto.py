import gzip
import json

import pytest
from pytest import approx

from traces import SLOW, Profile, refusal, shares, step_s

RECORDED = "--communication recorded"
GEMM = "sm90_xmma_gemm_bf16bf16_bf16f32"


def blocking(rank=0, world=2, first_ms=10, **comm):
    """A kernel, an all-reduce that ends at 32 ms, a kernel that waits for it, and 3 ms of the host's."""
    profile = Profile(rank, world)
    profile.step(0, 45)
    profile.kernel(GEMM, 0, 0, first_ms)
    profile.nccl(1, first_ms, 32 - first_ms, **{"megabytes": 8, **comm})
    profile.kernel("vectorized_elementwise_kernel", 2, 32, 10)
    profile.call("cudaDeviceSynchronize", 3, 39)
    return profile


def test_a_kernels_wait_for_its_peers_is_not_its_transfer(nvlsim, tmp_path):
    for rank, first_ms in enumerate([10, 30]):
        blocking(rank, first_ms=first_ms).write(tmp_path / "t" / f"{9 - rank}.json.gz")
    row = nvlsim.row(f"replay t {SLOW}")
    assert float(row["step_time_s"]) == approx(0.030 + 0.008 + 0.010 + 0.003)
    assert float(row["peer_wait_s"]) == approx(0.010)
    assert (float(row["recorded_step_time_s"]), shares(row)) == (approx(0.045), [100, 0, 0])
    row = nvlsim.row(f"replay t {RECORDED}")
    assert (float(row["step_time_s"]), shares(row)) == (approx(0.045), [0, 100, 0])
    assert step_s(nvlsim, "t", f"{RECORDED} --slow-gpus 0@0.5") == approx(0.055)


def test_missing_ranks_are_like_the_recorded_one(nvlsim, tmp_path):
    done = nvlsim(f"replay {SLOW} --format json", blocking(3, 4).write(tmp_path / "t.json"))
    assert "only rank 3 of 4 is recorded" in done.stderr
    assert json.loads(done.stdout)["step_time_s"] == approx(0.023 + 0.008 * 1.5)
    assert "nvlsim run" in refusal(nvlsim, "t.json", "--gpus 8")


CUT_LIST = str(list(range(29)))[:-1] + ", ..., 63]"


@pytest.mark.parametrize("members, comm, groups", [
    (2, {"Process Group Name": "5", "Process Group Ranks": "[0, 4]", "Group size": 2}, []),
    (64, {"Process Group Name": "5", "Process Group Ranks": CUT_LIST, "Group size": 64}, []),
    (4, {"Process Group Name": "5", "Group size": 4, "Global rank start": 0, "Global rank stride": 2}, []),
    (8, {"Process Group Name": "5"}, [{"pg_name": "5", "pg_size": 8, "ranks": list(range(8))}]),
])
def test_groups_are_found_however_they_are_given(nvlsim, tmp_path, members, comm, groups):
    profile = blocking(world=128, **comm)
    profile.top["distributedInfo"]["pg_config"] = groups
    seconds = step_s(nvlsim, profile.write(tmp_path / "t.json"), f"{SLOW} --domain-size 128")
    assert seconds == approx(0.023 + 0.008 * 2 * (members - 1) / members)


def test_sizes_come_from_the_hosts_annotation_in_older_traces(nvlsim, tmp_path):
    profile = blocking(world=4, megabytes=None)
    row = nvlsim.row(f"replay {SLOW}", profile.write(tmp_path / "t.json"))
    assert (float(row["step_time_s"]), shares(row)) == (approx(0.045), [0, 0, 100])
    profile.event("user_annotation", "nccl:_all_gather_base", 0.5, 1,
                  **{"Input Dims": [[1000, 500], []], "Input type": ["float", "Scalar"]})
    assert step_s(nvlsim, profile.write(tmp_path / "t.json")) == approx(0.023 + 3 * 0.002)


def test_sends_are_simulated_only_with_both_ends(nvlsim, tmp_path):
    blocking(0, operation="send", **{"Dst Rank": 1}).write(tmp_path / "t" / "0.json")
    assert shares(nvlsim.row("replay t")) == [0, 100, 0]
    blocking(1, operation="recv", **{"Src Rank": 0}).write(tmp_path / "t" / "1.json")
    assert step_s(nvlsim, "t") == approx(0.023 + 0.008)


def test_a_peer_is_a_global_rank_and_one_rank_of_each_stage_is_enough(nvlsim, tmp_path):
    pipeline = {"Process Group Name": "7", "Process Group Ranks": "[0, 4]", "Group size": 2}
    blocking(0, 8, operation="send", **pipeline, **{"Dst Rank": 4}).write(tmp_path / "t" / "0.json")
    blocking(4, 8, operation="recv", **pipeline, **{"Src Rank": 0}).write(tmp_path / "t" / "4.json")
    row = nvlsim.row(f"replay t {SLOW}")
    assert [float(row["step_time_s"]), float(row["nvlink_bytes"]), *shares(row)] == approx([0.031, 4 * 8e6, 100, 0, 0])


def test_samples_that_disagree_are_not_played_side_by_side(nvlsim, tmp_path):
    blocking(0, 4).write(tmp_path / "t" / "0.json")
    blocking(1, 4, first_ms=30, operation="broadcast").write(tmp_path / "t" / "1.json")
    done = nvlsim(f"replay t {SLOW} --format json")
    assert "rank 0 alone is replayed" in done.stderr and "nearest" not in done.stderr
    assert json.loads(done.stdout)["step_time_s"] == approx(0.023 + 0.008 * 1.5)


def test_what_no_system_changes_is_said(nvlsim, tmp_path):
    profile = blocking()
    assert "wait for their hosts" not in nvlsim("replay", profile.write(tmp_path / "t.json")).stderr
    assert "nvlink_gb_s has no effect" in refusal(nvlsim, "t.json", f"{RECORDED} --nvlink-gb-s 9")
    profile = blocking(megabytes=None)
    profile.events[0]["dur"] = 168_000
    said = nvlsim("replay --nvlink-gb-s 9", profile.write(tmp_path / "t.json")).stderr
    for words in ["their hosts in 75% of the step", "100% of the communication lacks", "nvlink_gb_s has no effect"]:
        assert words in said


def overlapped():
    """An all-reduce hidden behind the second kernel, which the third waits for."""
    profile = Profile(world=2)
    profile.kernel(GEMM, 0, 0, 10)
    profile.nccl(1, 10, 2, 50)
    record = profile.call("cudaEventRecord", 1.5)
    profile.kernel(GEMM, 2, 10, 10)
    wait = profile.call("cudaStreamWaitEvent", 3)
    profile.kernel(GEMM, 4, 20, 10)
    return profile, {"correlation": wait, "wait_on_cuda_event_record_corr_id": record}


@pytest.mark.parametrize("recorded_waits", [False, True])
def test_a_wait_that_held_nothing_up_still_counts_on_a_slower_network(nvlsim, tmp_path, recorded_waits):
    profile, wait = overlapped()
    if recorded_waits:
        profile.events = [event for event in profile.events if event["name"] != "cudaStreamWaitEvent"]
        profile.event("cuda_sync", "Stream Wait Event", 3, 0, stream=7, device=0, wait_on_stream=20, **wait)
    profile.write(tmp_path / "t.json")
    assert step_s(nvlsim, "t.json", RECORDED) == approx(0.030)
    assert step_s(nvlsim, "t.json") == approx(0.010 + 0.050 + 0.010)


def test_kernels_are_rescaled_by_kind_and_the_host_is_not(nvlsim, tmp_path):
    blocking().write(tmp_path / "t.json")
    old, new = (nvlsim.row(f"show gpu {name}") for name in ["h100", "b200"])
    matrix, memory = (float(old[column]) / float(new[column]) for column in ["bf16_tflops", "hbm_gb_s"])
    flags = f"{SLOW} --platform dgx-b200"
    assert step_s(nvlsim, "t.json", flags) == approx(0.010 * (matrix + memory) + 0.008 + 0.003, rel=1e-3)
    assert f"from h100 to b200: bf16 matrix products x {matrix:.3g}" in nvlsim(f"replay t.json {flags}").stdout
    assert step_s(nvlsim, "t.json", f"{flags} --recorded-gpu b200") == approx(0.031)
    assert nvlsim.row("replay t.json")["resolved_gpu"] == "h100"


def test_a_slow_host_bounds_a_faster_gpu_but_a_full_queue_does_not(nvlsim, tmp_path):
    starved, queued = Profile(), Profile()
    for i in range(600):
        starved.kernel(GEMM, i, i, 1)
        waits = i >= 300
        queued.kernel(GEMM, i - 300 + 0.002 if waits else i / 1e5, i, 1, launch_length=0.999 * waits)
    flags = "--ideal --gpu gb200"
    assert step_s(nvlsim, starved.write(tmp_path / "a.json"), flags) == approx(0.6, rel=0.01)
    assert step_s(nvlsim, queued.write(tmp_path / "b.json"), flags) < 0.26


def test_results_are_means_over_the_profilers_steps(nvlsim, tmp_path):
    profile = Profile()
    for start in [0, 100, 120, 200]:
        profile.kernel(GEMM, start, start, 5)
    profile.step(100, 20)
    profile.step(120, 10)
    row = nvlsim.row("replay", profile.write(tmp_path / "t.json"))
    assert [float(row[name]) for name in ["step_time_s", "compute_s", "launch_s"]] == approx([0.015, 0.005, 0.010])
    assert row["simulated_comm_pct"] == ""


def test_rounding_the_times_of_a_large_trace_does_not_add_up(nvlsim, tmp_path):
    count, event = 500_100, '{{"ph":"X","cat":"kernel","ts":{},"dur":1.0019}}'
    (tmp_path / "t.json").write_text("[" + ",".join(map(event.format, range(0, 3 * count, 3))) + "]")
    row = nvlsim.row("replay t.json")
    assert [float(row["compute_s"]), float(row["step_time_s"])] == approx([count * 1.002e-6, count * 3e-6], rel=1e-5)


def test_its_output_folder_replays_too(nvlsim, tmp_path):
    profile, _ = overlapped()
    profile.nccl(40, 40, 7)
    seconds = step_s(nvlsim, profile.write(tmp_path / "t.json"), f"{SLOW} -o out")
    assert step_s(nvlsim, "out", "") == approx(seconds)


def test_bad_files_are_refused(nvlsim, tmp_path):
    text = blocking().write(tmp_path / "t.json").read_bytes()
    for data, message in [
        (text[:700], "t.json: the JSON is truncated"),
        (text.replace(b'"kernel"', b'"cpu_op"'), "t.json: the trace has no GPU kernels"),
        (text.replace(b'"dur": 10000', b'"dur": -1'), "(vectorized_elementwise_kernel): its ts or dur"),
        (text.replace(b'"dur": 10000', b'"dur": 1e999'), "its ts or dur"),
        (text.replace(b"4000000", b"-4"), "its size in bytes"),
        (text.replace(b'"world_size": 2', b'"world_size": 1e9'), "limit of 1048576"),
        (text.replace(b'"rank": 0', b'"rank": 2'), "outside its world_size"),
        (b"[" * 100_000, "nested past the limit"),
        (gzip.compress(b'{"traceEvents": [' + b"  0," * 5_000_000), "expands past the limit"),
        (b"[" + b"0," * 1_100_000 + b"never read", "no profiler trace"),
        (b'{"model_type": "llama"}', "no profiler trace"),
    ]:
        (tmp_path / "t.json").write_bytes(data)
        assert message in refusal(nvlsim, "t.json")


def test_a_bare_list_of_events_is_read_and_other_json_is_left_out(nvlsim, tmp_path):
    profile = Profile()
    profile.kernel("gemm", 0, 0, 5)
    (tmp_path / "a.json").write_text(json.dumps(profile.events))
    (tmp_path / "b.json").write_text('[{"loss": 2.5}]')
    (tmp_path / "c.json").write_text('{"nodes": [' + "0," * 1_100_000 + "never read")
    done = nvlsim("replay . --format json")
    assert json.loads(done.stdout)["step_time_s"] == approx(0.005) and done.stderr.count("is left out") == 2


def test_two_recordings_of_a_rank_are_refused(nvlsim, tmp_path):
    for name in "ab":
        blocking().write(tmp_path / "t" / f"{name}.json")
    assert "t/a.json and t/b.json are both rank 0" in refusal(nvlsim, "t")


@pytest.mark.parametrize("name, data", [("r.nsys-rep", b"\0\1"), ("r", b"NVIDIA Tegra Profiler Report 2"),
                                        ("r.db", b"SQLite format 3\0")])
def test_nsight_systems_is_refused_by_name(nvlsim, tmp_path, name, data):
    (tmp_path / name).write_bytes(data)
    assert "Nsight Systems" in refusal(nvlsim, name)
    assert "Nsight Systems" in refusal(nvlsim, ".")


@pytest.mark.parametrize("name, preset", [
    ("NVIDIA H100 80GB HBM3", "h100"), ("NVIDIA GB200", "gb200"), ("Tesla V100-SXM2-32GB", "v100"),
    ("NVIDIA A100-SXM4-80GB", "a100-80gb"), ("NVIDIA A100-PG509-200", "a100-40gb"), ("NVIDIA H100 PCIe", "h100-pcie"),
    ("NVIDIA H100 NVL", None), ("NVIDIA GH200 480GB", None), ("NVIDIA T400", None), ("NVIDIA A100-SXM-64GB", None),
    ("NVIDIA H100 80GB HBM3 MIG 1g.10gb", None)])
def test_a_drivers_name_finds_its_own_preset_or_none(nvlsim, tmp_path, name, preset):
    (tmp_path / "mine.csv").write_text(nvlsim("show gpu h100 --format csv").stdout.replace("h100", "h100-pcie"))
    profile = Profile(gpu=name)
    profile.kernel("gemm", 0, 0, 1)
    done = nvlsim("replay --catalog mine.csv --platform dgx-b300", profile.write(tmp_path / "t.json"))
    assert f"rescaled from {preset} to" in done.stdout if preset else f"{name}, is no preset" in done.stderr
