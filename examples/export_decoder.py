"""Export one step of a Hugging Face language model to ONNX, with its cached keys and values as inputs and outputs.

    python export_decoder.py NAME OUT.onnx

It needs PyTorch and transformers. Of an encoder and decoder, such as T5, it exports the decoder's step. The keys and
values of the encoder's output are then further inputs, which it gives back unchanged, so that they can be state too.
"""

import argparse

import torch
import transformers

PARTS = ("key", "value")
TOKENS, PAST, SOURCE = 2, 5, 7
"""The lengths of the sample that is traced. The file leaves them open."""


def cache_of(tensors):
    cache = transformers.DynamicCache()
    for layer in range(len(tensors) // 2):
        cache.update(*tensors[2 * layer : 2 * layer + 2], layer)
    return cache


def tensors_of(cache):
    return [tensor for layer in cache.layers for tensor in (layer.keys, layer.values)]


class Step(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, ids, mask, positions, past):
        found = self.model(ids, attention_mask=mask, position_ids=positions, past_key_values=cache_of(past))
        return found.logits, *tensors_of(found.past_key_values)


class StepAfterEncoder(Step):
    def forward(self, ids, mask, source_mask, past, source):
        cache = transformers.EncoderDecoderCache(cache_of(past), cache_of(source))
        # Only the shape of the encoder's output is read, since its keys and values are given.
        encoded = torch.zeros(*source_mask.shape, self.model.config.hidden_size)
        found = self.model(
            decoder_input_ids=ids,
            decoder_attention_mask=mask,
            attention_mask=source_mask,
            encoder_outputs=(encoded,),
            past_key_values=cache,
        )
        return found.logits, *tensors_of(found.past_key_values.self_attention_cache), *map(torch.clone, source)


def export(model, path):
    config = model.config
    heads = getattr(config, "num_key_value_heads", config.num_attention_heads)
    width = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
    layers = getattr(config, "num_decoder_layers", config.num_hidden_layers)

    def cache(length):
        return [torch.randn(1, heads, length, width) for _ in range(2 * layers)]

    ids, mask = torch.randint(100, (1, TOKENS)), torch.ones(1, PAST + TOKENS, dtype=torch.int64)
    inputs, axes = ["input_ids", "attention_mask"], [{1: "tokens"}, {1: "seen"}]
    if config.is_encoder_decoder:
        step, sides = StepAfterEncoder(model), ("decoder.", "encoder.")
        sample = ids, mask, torch.ones(1, SOURCE, dtype=torch.int64), cache(PAST), cache(SOURCE)
        inputs += ["encoder_attention_mask"]
        axes += [{1: "source"}, [{2: "past"}] * 2 * layers, [{2: "source"}] * 2 * layers]
    else:
        step, sides = Step(model), ("",)
        sample = ids, mask, torch.arange(PAST, PAST + TOKENS)[None], cache(PAST)
        inputs += ["position_ids"]
        axes += [{1: "tokens"}, [{2: "past"}] * 2 * layers]
    cached = [f"{layer}.{side}{part}" for side in sides for layer in range(layers) for part in PARTS]
    inputs += [f"past_key_values.{name}" for name in cached]
    outputs = ["logits", *(f"present.{name}" for name in cached)]
    torch.onnx.export(
        step.eval(), sample, path, input_names=inputs, output_names=outputs, dynamic_shapes=axes, opset_version=20
    )


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("name")
    parser.add_argument("out")
    arguments = parser.parse_args()
    if transformers.AutoConfig.from_pretrained(arguments.name).is_encoder_decoder:
        # PyTorch cannot export T5's `sdpa` attention.
        model = transformers.AutoModelForSeq2SeqLM.from_pretrained(arguments.name, attn_implementation="eager")
    else:
        model = transformers.AutoModelForCausalLM.from_pretrained(arguments.name)
    export(model.float(), arguments.out)


if __name__ == "__main__":
    main()
