"""Hugging Face configs: other people's, where they are at hand, and small ones of our own."""

import csv
import json

import pytest

LLAMA = {"model_type": "llama", "num_hidden_layers": 4, "hidden_size": 512, "num_attention_heads": 8,
         "intermediate_size": 1024, "vocab_size": 1000}
INDEXED = {"model_type": "glm_moe_dsa", "first_k_dense_replace": 1, "n_shared_experts": 1, **dict.fromkeys(
    "q_lora_rank kv_lora_rank qk_nope_head_dim qk_rope_head_dim v_head_dim n_routed_experts num_experts_per_tok "
    "moe_intermediate_size index_n_heads index_head_dim index_topk".split(), 16)}
WINDOW = ("window", "window_every", "global_every", "chunked_window")


def show(nvlsim, config, code=0):
    (nvlsim.folder / "config.json").write_text(config if isinstance(config, str) else json.dumps(config))
    return nvlsim.row("show model config.json") if code == 0 else nvlsim("show model config.json", code=code).stderr


def test_published_configs_give_the_library_s_counts(nvlsim, shared):
    folder = shared / "samples" / "hf"
    expected = list(csv.DictReader((folder / "expected.csv").read_text().splitlines()))
    assert len(expected) == 20
    for row in expected:
        shown = nvlsim.row("show model", folder / row["file"])
        for column in ("params", "active_params"):
            assert float(shown[column]) == pytest.approx(float(row[column]), rel=1e-3), row["file"]
    assert "'nemotron_h'" in nvlsim("show model", folder / "refuse" / "nemotron-h-56b.json", code=2).stderr


@pytest.mark.parametrize("name, window", [
    ("mistral-7b-v0.1", "4096 0 0 0"), ("mixtral-8x7b", "0 0 0 0"), ("qwen2.5-7b", "0 0 0 0"),
    ("gpt-oss-120b", "128 2 0 0"), ("gemma-2-9b", "4096 2 0 0"), ("gemma-3-27b", "1024 0 6 0"),
    ("llama-4-maverick", "8192 0 4 1")])
def test_published_windows(nvlsim, shared, name, window):
    shown = nvlsim.row("show model", shared / "samples" / "hf" / f"{name}.json")
    assert [shown[column] for column in WINDOW] == window.split()


def test_count_of_a_small_llama(nvlsim):
    layer = 4 * 512 * 512 + 3 * 512 * 1024 + 2 * 512
    assert int(show(nvlsim, LLAMA)["params"]) == 4 * layer + 2 * 1000 * 512 + 512


def test_the_language_model_is_read_and_not_the_vision_tower(nvlsim):
    text = {"num_hidden_layers": 12, "hidden_size": 640, "intermediate_size": 2048, "sliding_window": 512}
    shown = show(nvlsim, {"vision_config": LLAMA, "model_type": "gemma3", "text_config": text})
    assert [shown[c] for c in ("layers", "hidden", "vocab", "tied_embeddings")] == ["12", "640", "262208", "1"]
    assert [shown[column] for column in WINDOW] == ["512", "0", "6", "0"]


def test_leading_dense_layers(nvlsim):
    shown = show(nvlsim, {**LLAMA, "model_type": "qwen3_moe", "num_key_value_heads": 2, "num_experts": 8,
                          "num_experts_per_tok": 2, "moe_intermediate_size": 128, "mlp_only_layers": [0]})
    assert (shown["dense_layers"], shown["moe_every"], shown["qk_norm"]) == ("1", "1", "1")


def test_an_indexer_in_each_layer(nvlsim):
    assert show(nvlsim, {**LLAMA, **INDEXED, "indexer_types": ["full"] * 4})["index_top_k"] == "16"


def test_a_family_s_own_class_may_come_with_code(nvlsim):
    own = {"architectures": ["GlmMoeDsaForCausalLM"], "auto_map": {}, "per_layer_config": {}, "is_causal": True}
    assert show(nvlsim, {**LLAMA, **INDEXED, **own}) == show(nvlsim, {**LLAMA, **INDEXED})


def test_loose_json_is_read(nvlsim):
    loose = json.dumps(LLAMA).replace("512", "512.0")[:-1] + ', // a "remark\n "limit": [-Infinity, NaN,],\n}'
    assert show(nvlsim, loose) == show(nvlsim, LLAMA)
    assert show(nvlsim, "```json\n" + json.dumps({**LLAMA, "vocab_size": "1000"}) + "\n```\n") == show(nvlsim, LLAMA)


@pytest.mark.parametrize("change, words", [
    ({"model_type": "mamba_mix", "limit": float("inf")}, "model_type 'mamba_mix' is not supported"),
    ({"architectures": ["LlamaForSequenceClassification"]}, "LlamaForSequenceClassification is not a plain"),
    ({"use_bidirectional_attention": True}, "use_bidirectional_attention is not supported"),
    ({"is_causal": False}, "is_causal false is not supported"),
    ({"per_layer_config": {"1": {"intermediate_size": 8}}}, "per_layer_config is not supported"),
    ({"architectures": ["LlamaLoopedForCausalLM"], "auto_map": {}}, "LlamaLoopedForCausalLM has code of its own"),
    ({**INDEXED, "model_type": "deepseek_v3"}, "index_topk doesn't belong"),
    ({"model_type": "llama4_text", "num_key_value_heads": 8, "intermediate_size_mlp": 64, "num_local_experts": 4,
      "num_experts_per_tok": 1, "moe_layers": []}, "experts follow no supported pattern"),
    ({"num_experts": 8}, "num_experts doesn't belong"),
    ({**INDEXED, "indexer_types": ["full", "shared"] * 2}, "share an indexer"),
    ({**INDEXED, "index_topk_freq": 4}, "share an indexer"),
    ({"model_type": 3}, "no model_type"),
    ({"hidden_size": "wide"}, "hidden_size must be a whole number"),
    ({"hidden_size": 0}, "hidden_size must be"),
    ({"hidden_size": 1e300}, "hidden_size must be"),
    ({"head_dim": float("nan")}, "head_dim must be"),
    ({"num_key_value_heads": 2.5}, "num_key_value_heads must be"),
    ({"vocab_size": None}, "vocab_size is missing"),
    ({"tie_word_embeddings": "false"}, "true or false"),
    ({"num_hidden_layers": 10**9}, "limit of 10000"),
    ({"model_type": "mistral"}, "num_key_value_heads is missing"),
    ({"model_type": "phi3", "layer_types": ["linear_attention"] * 4}, "'linear_attention'"),
    ({"model_type": "phi3", "sliding_window": 8, "layer_types": ["full_attention"] + ["sliding_attention"] * 3},
     "no supported pattern")])
def test_faults_are_named(nvlsim, change, words):
    assert words in show(nvlsim, {**LLAMA, **change}, code=2)


@pytest.mark.parametrize("text, words", [
    ('{"a":' * 100000, "nested past the limit"), ("{" + " " * (5 << 20) + "}", "limit of 4 MiB"),
    (json.dumps(LLAMA)[:-1], "not valid JSON"), ("", "not valid JSON"),
    (json.dumps(LLAMA)[:-1] + ', "hidden_size": 8}', "appears twice")], ids=range(5))
def test_broken_files(nvlsim, text, words):
    assert words in show(nvlsim, text, code=2)


DEEPSEEK = {**LLAMA, "model_type": "deepseek_v3", "q_lora_rank": 64, "kv_lora_rank": 64, "qk_nope_head_dim": 32,
            "qk_rope_head_dim": 16, "v_head_dim": 32, "n_routed_experts": 16, "num_experts_per_tok": 4,
            "moe_intermediate_size": 128, "first_k_dense_replace": 1, "n_shared_experts": 1,
            "n_group": 8, "topk_group": 3}


def test_a_router_s_groups(nvlsim):
    for change, groups in (({}, "8 3"), ({"n_group": 1, "topk_group": 1}, "0 0"), ({"topk_method": "greedy"}, "0 0")):
        shown = show(nvlsim, {**DEEPSEEK, **change})
        assert [shown["expert_groups"], shown["top_groups"]] == groups.split()
    assert "must divide experts 16" in show(nvlsim, {**DEEPSEEK, "n_group": 5}, code=2)
    assert "must be from 2" in show(nvlsim, {**DEEPSEEK, "topk_group": 1}, code=2)


def test_a_table_of_shapes_does_not_strip_a_preset_of_its_routing(nvlsim):
    preset = nvlsim.row("show model deepseek-v3")
    shape = {name: cell for name, cell in preset.items() if name not in ("expert_groups", "top_groups", "source")}
    for change, groups in ({}, "8"), ({"layers": "30"}, "0"), ({"expert_groups": "0", "top_groups": "0"}, "0"):
        row = {**shape, **change}
        (nvlsim.folder / "shapes.csv").write_text(f"{','.join(row)}\n{','.join(row.values())}\n")
        assert nvlsim.row("show model deepseek-v3 --catalog shapes.csv")["expert_groups"] == groups
