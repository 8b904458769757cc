"""Saved transformers models generate what the originals do, on both runtimes."""

import copy
import functools
import json

import harness
import pytest
import torch
import transformers
from package import counted_work, gconv, raises, run_python

import gconv.transformers  # isort: skip

RUNTIMES = "gconv", "torch"
SMALL = {
    "vocab_size": 97,
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": None,
}
GROUPED = {**SMALL, "num_key_value_heads": 2}
LLAMA = "LlamaForCausalLM"
MODELS = {
    LLAMA: GROUPED,
    "MistralForCausalLM": {**GROUPED, "sliding_window": 6},
    "Qwen2ForCausalLM": GROUPED,
    "Qwen3ForCausalLM": {**GROUPED, "head_dim": 16},
    "GemmaForCausalLM": {**GROUPED, "head_dim": 16},
    "Gemma2ForCausalLM": {**GROUPED, "head_dim": 16, "sliding_window": 6},
    "Gemma3ForCausalLM": {
        **GROUPED,
        "head_dim": 16,
        "sliding_window": 6,
        "layer_types": ["sliding_attention", "full_attention"],
    },
    "PhiForCausalLM": SMALL,
    "Phi3ForCausalLM": {**GROUPED, "sliding_window": 6},
    "GPT2LMHeadModel": SMALL,
    "GPTNeoXForCausalLM": SMALL,
    "OPTForCausalLM": {**SMALL, "ffn_dim": 48, "word_embed_proj_dim": 32},
    "T5ForConditionalGeneration": {
        **SMALL,
        "d_kv": 8,
        "d_ff": 48,
        "num_decoder_layers": 2,
        "decoder_start_token_id": 0,
    },
    "BartForConditionalGeneration": {
        **SMALL,
        "decoder_layers": 2,
        "decoder_attention_heads": 4,
        "forced_eos_token_id": None,
        "encoder_ffn_dim": 48,
        "decoder_ffn_dim": 48,
    },
}
FAST = LLAMA, "T5ForConditionalGeneration"
ALL = [pytest.param(name, marks=() if name in FAST else pytest.mark.full) for name in MODELS]
GREEDY = {"do_sample": False, "max_new_tokens": 64}


def build(name, **options):
    """Its weights are large and its norms uneven, so that each token depends on all before it."""
    torch.manual_seed(0)
    kind = getattr(transformers, name)
    model = kind(kind.config_class(**options)).eval()
    for parameter in model.parameters():
        parameter.data += 0.25 * torch.randn_like(parameter)
    return model


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    @functools.cache
    def saved(name, dtype=torch.float32):
        model, path = (
            build(name, **MODELS[name]).to(dtype),
            tmp_path_factory.mktemp(name) / "model.gmod",
        )
        gconv.transformers.save(model, path)
        return model, path

    return saved


def prompts(*lengths):
    """Rows of these lengths, padded on the left."""
    places = torch.arange(max(lengths), 0, -1)
    mask = (places <= torch.tensor(lengths)[:, None]).long()
    return {"input_ids": torch.randint(3, 97, mask.shape) * mask, "attention_mask": mask}


def assert_same_tokens(loaded, model, inputs, **options):
    results = []
    for each in loaded, model:
        torch.manual_seed(1)
        results.append(each.generate(**inputs, **GREEDY | options).tolist())
    assert results[0] == results[1]


@pytest.mark.parametrize("runtime", RUNTIMES)
@pytest.mark.parametrize("name", ALL)
def test_generate_gives_the_originals_tokens(saved, name, runtime):
    model, path = saved(name)
    loaded = gconv.transformers.load(path, runtime=runtime)
    assert isinstance(loaded, type(model)) and loaded.processor is None
    for lengths in (9,), (1,), (1, 1), (4, 11, 1):
        assert_same_tokens(loaded, model, prompts(*lengths))
    assert_same_tokens(loaded, model, prompts(5, 8), num_beams=3, max_new_tokens=16)
    assert_same_tokens(
        loaded, model, prompts(5), do_sample=True, num_return_sequences=2, max_new_tokens=8
    )
    assert_same_tokens(loaded, model, prompts(5), use_cache=False, max_new_tokens=4)


@pytest.mark.parametrize("name", ALL)
def test_more_tokens_take_no_more_plans_or_copies(saved, name):
    counts = []
    for tokens in 8, 40:
        loaded = gconv.transformers.load(saved(name)[1])
        with counted_work() as work:
            loaded.generate(**prompts(3, 5), do_sample=False, max_new_tokens=tokens)
        counts.append(work)
    assert counts[0] == counts[1]


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_caches_are_used_as_transformers_users_do(saved, runtime):
    model, path = saved(LLAMA)
    loaded, ids = gconv.transformers.load(path, runtime=runtime), prompts(12)["input_ids"]
    expected = model(ids).logits.detach()
    close = functools.partial(torch.testing.assert_close, atol=1e-4, rtol=1e-4)

    cache = transformers.DynamicCache(config=model.config)
    close(loaded(ids[:, :5], past_key_values=cache).logits, expected[:, :5])
    close(loaded(ids[:, 5:6], past_key_values=cache).logits, expected[:, 5:6])
    prefix = copy.deepcopy(cache)
    loaded(ids[:, :1], past_key_values=cache)
    loaded(ids[:, :1], past_key_values=cache)
    cache.crop(-2)
    for each in cache, prefix:
        close(loaded(ids[:, 6:7], past_key_values=each).logits, expected[:, 6:7])
    close(cache.layers[1].values, model(ids[:, :7]).past_key_values.layers[1].values.detach())

    inputs = {"input_ids": ids, "attention_mask": torch.ones_like(ids)}
    continued = loaded.generate(**inputs, past_key_values=cache, **GREEDY)
    assert continued.tolist() == model.generate(**inputs, **GREEDY).tolist()
    repeating = {name: value.repeat(1, 2) for name, value in inputs.items()}
    assert_same_tokens(loaded, model, repeating, prompt_lookup_num_tokens=3)
    assert_same_tokens(loaded, model, inputs, prefill_chunk_size=5)


def test_a_padded_call_without_positions_is_the_originals(saved):
    model, path = saved(LLAMA)
    inputs = prompts(3, 6)
    actual = gconv.transformers.load(path)(**inputs).logits
    torch.testing.assert_close(actual[:, -3:], model(**inputs).logits[:, -3:], atol=1e-4, rtol=1e-4)


def test_what_the_graphs_lack_is_refused(saved, tmp_path):
    model, path = saved(LLAMA)
    loaded, inputs = gconv.transformers.load(path), prompts(4)
    for extra in {"output_attentions": True}, {"labels": inputs["input_ids"]}:
        with raises(4, f"does not take {next(iter(extra))}"):
            loaded(**inputs, **extra)
    with raises(4, "cannot use this DynamicCache"):
        loaded(inputs["input_ids"], past_key_values=model(**inputs).past_key_values)
    with raises(2, "4 cached and 4 new"):
        loaded(**inputs, past_key_values=loaded(**inputs).past_key_values)
    for change in loaded.half, loaded.train, lambda: loaded.save_pretrained(tmp_path):
        with raises(4, "loaded model|only runs"):
            change()
    assert loaded.to("cpu").eval() is loaded


@pytest.mark.full
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_half_precision_is_as_close_to_f32_as_the_original(saved, dtype):
    model, path = saved(LLAMA, dtype)
    loaded, ids = gconv.transformers.load(path), prompts(24)["input_ids"]
    cache, exact = (
        loaded(ids[:, :4]).past_key_values,
        copy.deepcopy(model).float()(ids).logits[:, 4:],
    )
    steps = [loaded(ids[:, 4:5], past_key_values=cache).logits]
    with counted_work() as work:
        steps += [loaded(ids[:, i : i + 1], past_key_values=cache).logits for i in range(5, 24)]
    assert work == {"plans": 0, "copies": 0}
    assert (torch.cat(steps, 1) - exact).norm() < 1.5 * (model(ids).logits[:, 4:] - exact).norm()


def test_an_encoder_in_a_folder_just_runs(path, tmp_path):
    model = build("BertForSequenceClassification", **SMALL)
    model.save_pretrained(tmp_path / "folder")
    gconv.transformers.save(tmp_path / "folder", path)
    for runtime in RUNTIMES:
        loaded = gconv.transformers.load(path, runtime=runtime)
        assert loaded.processor is None
        for inputs in prompts(1), prompts(3, 9), {"input_ids": prompts(4)["input_ids"]}:
            actual, expected = loaded(**inputs), model(**inputs)
            assert type(actual) is type(expected)
            torch.testing.assert_close(actual.logits, expected.logits, atol=1e-4, rtol=1e-4)


def test_other_models_and_files_are_refused_by_name(path, tmp_path):
    with raises(4, "MambaForCausalLM cannot be saved"):
        gconv.transformers.save(build("MambaForCausalLM", **SMALL), path)
    config = {
        "model_type": "llama",
        "architectures": ["Custom"],
        "auto_map": {"AutoModel": "code.Custom"},
    }
    (tmp_path / "config.json").write_text(json.dumps(config))
    with raises(4, "Custom is no model of transformers"):
        gconv.transformers.save(tmp_path, path)
    with raises(4, "Linear is not one of"):
        gconv.transformers.save(torch.nn.Linear(1, 1), path)
    assert not path.exists()
    gconv.save(torch.nn.Linear(1, 1), path)
    with raises(2, "not written by gconv.transformers.save"):
        gconv.transformers.load(path)


def test_the_gpu_backend_generates_the_same(saved, monkeypatch):
    for name, value in harness.on_device("cuda").items():
        monkeypatch.setenv(name, value)
    model, path = saved(LLAMA)
    code = """
import sys, torch, gconv.transformers
model = gconv.transformers.load(sys.argv[1], device="cuda")
print(model.generate(torch.tensor([[5, 6, 7]]), num_beams=2, max_new_tokens=5).tolist())
"""
    expected = model.generate(torch.tensor([[5, 6, 7]]), num_beams=2, max_new_tokens=5)
    assert json.loads(run_python("-c", code, path)) == expected.tolist()


GENERATE = """
import json, sys, numpy as np, transformers

def generated(model, processor):
    if model.config.model_type == "whisper":
        sound = np.sin(np.arange(48000) ** 1.3 / 200).astype(np.float32)
        inputs = processor(sound, sampling_rate=16000, return_tensors="pt")
    else:
        inputs = processor("translate English to German: The sea is calm.", return_tensors="pt")
    return model.generate(**inputs, do_sample=False, min_new_tokens=64, max_new_tokens=64).tolist()
"""
PUBLISHED = {
    "HuggingFaceTB/SmolLM2-135M-Instruct": "AutoModelForCausalLM",
    "distilbert/distilgpt2": "AutoModelForCausalLM",
    "google-t5/t5-small": "AutoModelForSeq2SeqLM",
    "openai/whisper-tiny": "AutoModelForSpeechSeq2Seq",
}


@pytest.mark.full
@pytest.mark.parametrize("name", PUBLISHED)
def test_a_published_model_generates_in_a_new_process_with_no_hub(
    name, path, tmp_path, monkeypatch
):
    original = f"""
import gconv.transformers
model = transformers.{PUBLISHED[name]}.from_pretrained(sys.argv[1], dtype="float32")
gconv.transformers.save(model, sys.argv[2])
print(generated(model, transformers.AutoProcessor.from_pretrained(sys.argv[1])))
"""
    expected = json.loads(run_python("-c", GENERATE + original, name, path))
    monkeypatch.setenv("HF_HOME", str(tmp_path / "empty"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    loaded = """
import gconv.transformers
model = gconv.transformers.load(sys.argv[1], runtime=sys.argv[2])
print(generated(model, model.processor))
"""
    for runtime in RUNTIMES:
        assert json.loads(run_python("-c", GENERATE + loaded, path, runtime)) == expected
