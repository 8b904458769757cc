"""Published models are fine-tuned, adapted and taken apart by a process that lacks their source."""

import pytest
import torch
from package import assert_near, gconv, run_python
from published_models import download, text
from torch import nn

pytestmark = [pytest.mark.full, pytest.mark.filterwarnings("ignore:.*does not keep")]

# It takes this file's folder, a function's name, an archive, and a package that it must not import.
WITHOUT_SOURCE = """
import sys, torch, gconv
folder, name, path, package = sys.argv[1:]
sys.path.insert(0, folder)
sys.modules[package] = None
import test_published_training as tasks
torch.save(tasks.seeded(getattr(tasks, name), gconv.load(path), path), path + ".pt")
"""


def seeded(task, model, path):
    torch.manual_seed(3)
    return task(model, path)


def assert_alike_without_source(task, model, path, package):
    run_python("-c", WITHOUT_SOURCE, __file__.rpartition("/")[0], task.__name__, path, package)
    torch.testing.assert_close(torch.load(f"{path}.pt"), seeded(task, model, None))


def fine_tune(model, path):
    model.fc = nn.Linear(model.fc.in_features, 5)
    optimizer, losses = torch.optim.SGD(model.parameters(), 0.01, 0.9), []
    images, labels = torch.randn(6, 3, 96, 96), torch.randint(5, (6,))
    for _ in range(2):
        for batch in (slice(0, 3), slice(3, 5)):
            optimizer.zero_grad()
            losses.append(nn.functional.cross_entropy(model.train()(images[batch]), labels[batch]))
            losses[-1].backward()
            optimizer.step()
        with torch.no_grad():
            losses.append(nn.functional.cross_entropy(model.eval()(images[5:]), labels[5:]))
    if path:
        gconv.save(model, path)
        model = gconv.load(path)
    return losses, model(images), model.train()(images), model.state_dict()


def test_resnet_gets_a_new_head_and_is_fine_tuned(path):
    model = download("timm/resnet18.a1_in1k")
    gconv.save(model, path, (torch.randn(1, 3, 224, 224),))
    assert_alike_without_source(fine_tune, model, path, "timm")


def adapt(model, path):
    import peft

    torch.manual_seed(3)
    config = peft.LoraConfig(r=4, target_modules=["query", "value"], lora_dropout=0.1)
    adapted, inputs, losses = peft.get_peft_model(model, config).train(), text(3, 9), []
    optimizer = torch.optim.AdamW([x for x in adapted.parameters() if x.requires_grad], 0.01)
    for _ in range(3):
        optimizer.zero_grad()
        losses.append(adapted(**inputs).last_hidden_state[:, 0, :8].square().mean())
        losses[-1].backward()
        optimizer.step()
    merged = adapted.merge_and_unload().eval()
    if path:
        gconv.save(merged, path)
        merged = gconv.load(path)
    return losses, merged(**inputs).last_hidden_state


def test_minilm_takes_a_lora_adapter(path):
    model = download("sentence-transformers/all-MiniLM-L6-v2")
    gconv.save(model, path, example_kwargs=text(1, 8))
    assert_alike_without_source(adapt, model, path, "transformers.models.bert.modeling_bert")


def read_a_block(model, _):
    seen = []
    block = next(each for name, each in model.named_modules() if name.endswith(".5"))
    block.register_forward_hook(lambda module, inputs, output: seen.extend([inputs[0], output]))
    with torch.no_grad():
        return model(pixel_values=torch.randn(2, 3, 224, 224)).logits, seen


def test_a_hook_reads_a_block_of_vit(path):
    model = download("google/vit-base-patch16-224")
    gconv.save(model, path, example_kwargs={"pixel_values": torch.randn(1, 3, 224, 224)})
    assert_alike_without_source(read_a_block, model, path, "transformers")


class Translator(nn.Module):
    def __init__(self, t5):
        super().__init__()
        self.t5 = t5

    def encode(self, input_ids, attention_mask):
        return self.t5.encoder(input_ids, attention_mask).last_hidden_state

    def decode(self, targets, memory, mask):
        given = {"decoder_input_ids": targets, "attention_mask": mask, "use_cache": False}
        return self.t5(encoder_outputs=(memory,), **given).logits


def translate(model, _):
    inputs, targets = text(2, 11), torch.zeros(2, 1, dtype=torch.long)
    with torch.no_grad():
        memory = model.encode(**inputs)
        for _ in range(4):
            logits = model.decode(targets, memory, inputs["attention_mask"])
            targets = torch.cat([targets, logits[:, -1:].argmax(2)], 1)
    return memory, logits, targets


def test_t5_has_its_encoder_and_decoder_as_methods(path):
    model = Translator(download("google-t5/t5-small"))
    ids, mask = text(3, 8).values()
    examples = {"encode": (ids, mask), "decode": (ids[:, :5], model.encode(ids, mask), mask)}
    gconv.save(model.eval(), path, methods=examples)
    assert_near(gconv.Session(path).methods["encode"](ids, mask), model.encode(ids, mask))
    assert_alike_without_source(translate, model, path, "transformers")
