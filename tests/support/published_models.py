"""Published models, each with a way to make its inputs."""

import torch


def tokens(batch, length):
    return torch.randint(5, 1000, (batch, length))


def text(batch, length):
    mask = torch.ones(batch, length, dtype=torch.long)
    mask[-1, -2:] = 0
    return {"input_ids": tokens(batch, length), "attention_mask": mask}


def images(name):
    return lambda batch, _: {name: torch.randn(batch, 3, 224, 224)}


def translation(batch, length):
    return {**text(batch, length), "decoder_input_ids": tokens(batch, length - 3)}


def speech(batch, length):
    return {
        "input_features": torch.randn(batch, 80, 3000),
        "decoder_input_ids": tokens(batch, length),
    }


# The class in transformers, and a function from a batch size and a length to the inputs.
MODELS = {
    "timm/resnet18.a1_in1k": (None, images("x")),
    "sentence-transformers/all-MiniLM-L6-v2": ("AutoModel", text),
    "distilbert/distilgpt2": ("AutoModelForCausalLM", text),
    "google/vit-base-patch16-224": ("AutoModelForImageClassification", images("pixel_values")),
    "google-t5/t5-small": ("AutoModelForSeq2SeqLM", translation),
    "openai/whisper-tiny": ("AutoModelForSpeechSeq2Seq", speech),
}


def download(name):
    if MODELS[name][0] is None:
        import timm

        return timm.create_model(name.removeprefix("timm/"), pretrained=True).eval()
    import transformers

    return getattr(transformers, MODELS[name][0]).from_pretrained(name)


def disable_cache(model):
    """torch.export cannot return a cache."""
    for each in (x for x in model.modules() if hasattr(x, "config")):
        each.config.use_cache = False


class FirstResult(torch.nn.Module):
    """Whoever loads an exported program needs the source of its result's class, if it has one."""

    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, **inputs):
        return self.model(**inputs)[0]
