"""Export small models of common architectures, with random weights. It runs in the environment that has PyTorch.

python export_small.py FOLDER legacy|dynamo [NAME...]

Each becomes FOLDER/NAME.onnx, with its inputs in FOLDER/NAME.npz.
"""

import sys
from pathlib import Path

import numpy as np
import torch
import transformers
from torch import nn
from torch.nn import functional

WORDS, LENGTH = 96, 12
SIZES = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4}
TEXT = SIZES | {"vocab_size": WORDS, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2, "use_cache": False}
DECODER = TEXT | {"num_key_value_heads": 2, "head_dim": 8, "max_position_embeddings": 64}
PICTURE = SIZES | {"image_size": 32, "patch_size": 8}
TWO_SIDES = {"vocab_size": WORDS, "d_model": 32, "use_cache": False} | {
    f"{side}_{key}": size
    for side in ("encoder", "decoder")
    for key, size in {"layers": 2, "attention_heads": 4, "ffn_dim": 64}.items()
}


def text():
    """The second row is padded."""
    ids, mask = torch.randint(3, WORDS, (2, LENGTH)), torch.ones(2, LENGTH, dtype=torch.int64)
    ids[0, -1], ids[1, 7], ids[1, 8:], mask[1, 8:] = 2, 2, 0, 0
    return {"input_ids": ids, "attention_mask": mask}


def two_texts():
    return text() | {"decoder_input_ids": torch.randint(3, WORDS, (2, 5))}


def picture():
    return {"pixel_values": torch.randn(1, 3, 32, 32)}


def floats(name, *shape):
    return lambda: {name: torch.randn(shape)}


class Named(nn.Module):
    """Takes a Hugging Face model's tensors by position, and gives the outputs that are asked for."""

    def __init__(self, model, inputs, outputs):
        super().__init__()
        self.model, self.inputs, self.outputs = model, inputs, outputs

    def forward(self, *tensors):
        results = self.model(**dict(zip(self.inputs, tensors, strict=True)))
        return tuple(results[name] for name in self.outputs.split())


def hub(kind, inputs, outputs, **settings):
    def make():
        model, given = getattr(transformers, kind), inputs()
        return Named(model(model.config_class(**settings)), list(given), outputs), given

    return make


class Tabular(nn.Module):
    """Embedded categories beside standardized numbers. It gives the classes' probabilities and the likeliest."""

    def __init__(self):
        super().__init__()
        self.tables = nn.ModuleList(nn.Embedding(9, 4) for _ in range(3))
        self.standard = nn.BatchNorm1d(6)
        layers = [nn.Linear(18, 32), nn.BatchNorm1d(32), nn.PReLU(32), nn.Linear(32, 32), nn.ELU(), nn.Linear(32, 32)]
        self.layers = nn.Sequential(*layers, nn.GLU(), nn.SELU(), nn.Linear(16, 16), nn.LeakyReLU(), nn.Linear(16, 5))

    def forward(self, categories, numbers):
        embedded = [table(categories[:, column]) for column, table in enumerate(self.tables)]
        logits = self.layers(torch.cat([*embedded, self.standard(numbers)], 1))
        return logits.softmax(1), logits.argmax(1)


class Autoencoder(nn.Module):
    """A U-Net, which goes up once by a transposed convolution and once by interpolation."""

    def __init__(self):
        super().__init__()
        self.first = nn.Sequential(nn.Conv2d(3, 8, 3, padding=1), nn.GroupNorm(2, 8), nn.SiLU())
        down = [nn.MaxPool2d(2), nn.Conv2d(8, 16, 3, 2, 1), nn.InstanceNorm2d(16), nn.LeakyReLU(0.2)]
        self.inner = nn.Sequential(*down, nn.ConvTranspose2d(16, 8, 4, 2, 1), nn.Mish())
        self.last = nn.Conv2d(16, 3, 3, padding=1, padding_mode="reflect")

    def forward(self, pixels):
        skipped = self.first(pixels)
        up = functional.interpolate(self.inner(skipped), scale_factor=2, mode="bilinear")
        return self.last(torch.cat([skipped, up], 1)).sigmoid()


class Retriever(nn.Module):
    """PyTorch's own encoder layer, and the three keys that lie nearest to its mean."""

    def __init__(self):
        super().__init__()
        self.encoder = nn.TransformerEncoderLayer(32, 4, 64, batch_first=True)
        self.keys = nn.Parameter(torch.randn(10, 32))

    def forward(self, x):
        query = functional.normalize(self.encoder(x).mean(1))
        return torch.einsum("bd,kd->bk", query, self.keys).topk(3)


HIDDEN, POOLED = "last_hidden_state", "last_hidden_state pooler_output"
EAGER = {"attn_implementation": "eager"}
STAGES = {"depths": [1, 1], "hidden_sizes": [16, 32]}
ARCHITECTURES = {
    "gpt2": hub("GPT2LMHeadModel", text, "logits", **TEXT),
    "gpt2_classifier": hub("GPT2ForSequenceClassification", text, "logits", **TEXT),
    "llama": hub("LlamaForCausalLM", text, "logits", **DECODER),
    "llama_classifier": hub("LlamaForSequenceClassification", text, "logits", **DECODER),
    "mistral": hub("MistralForTokenClassification", text, "logits", **DECODER, sliding_window=4),
    "qwen3": hub("Qwen3ForCausalLM", text, "logits", **DECODER),
    "gemma2": hub("Gemma2ForCausalLM", text, "logits", **DECODER, sliding_window=4),
    "phi": hub("PhiForCausalLM", text, "logits", **TEXT),
    "gpt_neox": hub("GPTNeoXForQuestionAnswering", text, "start_logits end_logits", **TEXT),
    "gptj": hub("GPTJForCausalLM", text, "logits", **TEXT, rotary_dim=4),
    "opt": hub("OPTForCausalLM", text, "logits", **TEXT, ffn_dim=64),
    "bloom": hub("BloomForCausalLM", text, "logits", **TEXT),
    "falcon": hub("FalconForCausalLM", text, "logits", **TEXT),
    "bert": hub("BertForMaskedLM", text, "logits", **TEXT),
    "roberta": hub("RobertaForSequenceClassification", text, "logits", **TEXT),
    "deberta": hub("DebertaV2Model", text, HIDDEN, **TEXT, relative_attention=True, pos_att_type=["p2c", "c2p"]),
    "mpnet": hub("MPNetModel", text, POOLED, **TEXT),
    "modernbert": hub("ModernBertModel", text, HIDDEN, **TEXT, local_attention=4, cls_token_id=1, sep_token_id=2),
    "clip_text": hub("CLIPTextModelWithProjection", text, "text_embeds", **TEXT, projection_dim=16),
    "t5": hub(
        "T5ForConditionalGeneration", two_texts, "logits", **TEXT, d_kv=8, d_ff=64, num_decoder_layers=2, **EAGER
    ),
    "bart": hub("BartForConditionalGeneration", two_texts, "logits", **TWO_SIDES),
    "vit_classifier": hub("ViTForImageClassification", picture, "logits", **PICTURE),
    "clip_vision": hub("CLIPVisionModel", picture, POOLED, **PICTURE),
    "siglip_vision": hub("SiglipVisionModel", picture, POOLED, **PICTURE),
    "beit": hub("BeitModel", picture, POOLED, **PICTURE, use_relative_position_bias=True, **EAGER),
    "swin": hub(
        "SwinModel",
        picture,
        POOLED,
        image_size=32,
        embed_dim=16,
        depths=[2, 2],
        num_heads=[2, 4],
        window_size=4,
        **EAGER,
    ),
    "resnet": hub("ResNetForImageClassification", picture, "logits", **STAGES, embedding_size=8),
    "convnext": hub("ConvNextModel", picture, POOLED, **STAGES, num_stages=2, layer_scale_init_value=0.5),
    "mobilenet_v2": hub("MobileNetV2Model", picture, POOLED, depth_multiplier=0.1, initializer_range=0.2),
    "segformer": hub("SegformerForSemanticSegmentation", picture, "logits", **STAGES, num_encoder_blocks=2),
    "wav2vec2": hub(
        "Wav2Vec2ForCTC",
        floats("input_values", 1, 400),
        "logits",
        **SIZES,
        conv_dim=[16, 16],
        conv_stride=[5, 2],
        conv_kernel=[10, 3],
        num_conv_pos_embeddings=8,
        num_conv_pos_embedding_groups=2,
    ),
    "autoencoder": lambda: (Autoencoder(), picture()),
    "tabular": lambda: (Tabular(), {"categories": torch.randint(9, (8, 3)), "numbers": torch.randn(8, 6)}),
    "retriever": lambda: (Retriever(), floats("x", 2, LENGTH, 32)()),
}


def export(name, folder, *, dynamo):
    torch.manual_seed(0)
    model, inputs = ARCHITECTURES[name]()
    for vector in model.parameters():  # Zeros and ones would hide a bias or a scale that went missing.
        if vector.ndim == 1:
            vector.data += 0.1 * torch.randn_like(vector)
    np.savez(folder / f"{name}.npz", **{key: tensor.numpy() for key, tensor in inputs.items()})
    options = {"input_names": list(inputs), "opset_version": 18 if dynamo else 17, "dynamo": dynamo}
    torch.onnx.export(model.eval(), tuple(inputs.values()), folder / f"{name}.onnx", **options)


def main():
    folder, exporter, *names = sys.argv[1:]
    Path(folder).mkdir(parents=True, exist_ok=True)
    for name in names or ARCHITECTURES:
        export(name, Path(folder), dynamo=exporter == "dynamo")


if __name__ == "__main__":
    main()
