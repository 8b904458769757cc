"""Generation with a seeded Llama, beside transformers' own, a process a task.

Usage: decoder.py DEVICE TASK FOLDER ARGUMENT...     DEVICE is torch's: cuda, or cpu in a rehearsal
"""

import json
import time
from pathlib import Path

import torch
import transformers
from measuring import DEVICE, REHEARSAL, run_task, synchronize, tuned

import gconv.transformers

WIDTH, LAYERS, WORDS, PROMPT, STEPS = (
    (64, 1, 100, 5, 6) if REHEARSAL else (2048, 8, 32000, 512, 128)
)


def prompt(device):
    ids = torch.randint(WORDS, (1, PROMPT), generator=torch.Generator().manual_seed(0)).to(device)
    return {"input_ids": ids, "attention_mask": torch.ones_like(ids)}


def original(folder):
    return transformers.LlamaForCausalLM.from_pretrained(f"{folder}/decoder").to(DEVICE)


def loaded(folder):
    return gconv.transformers.load(f"{folder}/decoder.gmod", device="cuda")


def prepare(folder):
    """Save it, and require a prompt and four steps to be about as near to f32's logits as eager."""
    torch.manual_seed(0)
    sizes = {"hidden_size": WIDTH, "intermediate_size": 3 * WIDTH, "num_hidden_layers": LAYERS}
    heads = {
        "num_attention_heads": WIDTH // 16 if REHEARSAL else WIDTH // 64,
        "num_key_value_heads": 2 if REHEARSAL else 8,
    }
    config = transformers.LlamaConfig(vocab_size=WORDS, eos_token_id=None, **sizes, **heads)
    with torch.device(DEVICE):
        model = transformers.LlamaForCausalLM(config).bfloat16().eval()
    model.save_pretrained(f"{folder}/decoder")
    gconv.transformers.save(f"{folder}/decoder", f"{folder}/decoder.gmod")

    ids, cache, ours = prompt("cpu")["input_ids"], transformers.DynamicCache(), loaded(folder)
    parts = ids.split([PROMPT - 4, 1, 1, 1, 1], 1)
    actual = torch.cat([ours(x, past_key_values=cache, logits_to_keep=1).logits for x in parts], 1)
    eager = model(ids.to(DEVICE), logits_to_keep=5).logits.cpu()
    exact = model.float()(ids.to(DEVICE), logits_to_keep=5).logits.cpu()
    assert (actual - exact).norm() <= 2 * (eager - exact).norm()


def rate_of(model, **options):
    """Tokens a second, without the prompt: the median of three runs, after two to warm up."""

    def seconds(steps):
        start = time.perf_counter()
        model.generate(**prompt(model.device), do_sample=False, max_new_tokens=steps, **options)
        synchronize()
        return time.perf_counter() - start

    times = [seconds(1 + STEPS) - seconds(1) for _ in range(3 if REHEARSAL else 5)][2:]
    return STEPS / sorted(times)[len(times) // 2]


def generate(folder, runtime):
    if runtime != "gconv":
        # With a static cache, transformers compiles the step with reduce-overhead.
        options = {"cache_implementation": "static"} if runtime == "compiled" else {}
        return {"rate": rate_of(original(folder), **options)}
    rate = rate_of(model := loaded(folder))
    done = model.generate(**prompt("cpu"), max_new_tokens=8, return_dict_in_generate=True)
    gconv._native.start_trace()
    model(done.sequences[:, -1:], past_key_values=done.past_key_values)
    gconv._native.save_trace(trace := f"{folder}/decoder.json")
    events = json.loads(Path(trace).read_text())["traceEvents"]
    return {"rate": rate, "steps": [(x["name"], x["dur"]) for x in events if x["cat"] == "step"]}


def tune(folder, _name, _batch, _dtype, *candidates):
    times = {}
    for candidate in "usual", *candidates:
        with tuned(candidate):
            times[candidate] = 1000 / rate_of(loaded(folder))
    return times


if __name__ == "__main__":
    run_task(prepare, generate, tune)
