"""Export a Hugging Face model to ONNX. It runs in an environment of its own, the only one that has PyTorch.

python export.py NAME OUT.onnx [--attention eager|sdpa] [--opset N] [--legacy]

Of an encoder and decoder, it exports the encoder.
"""

import argparse

import torch
import transformers


class Forward(torch.nn.Module):
    """Takes tensors by position, and gives one."""

    def __init__(self, model, names, output):
        super().__init__()
        self.model, self.names, self.output = model, names, output

    def forward(self, *tensors):
        return self.model(**dict(zip(self.names, tensors, strict=True)))[self.output]


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("name")
    parser.add_argument("out")
    parser.add_argument("--attention")
    parser.add_argument("--opset", type=int, default=20)
    parser.add_argument("--legacy", action="store_true", help="use the TorchScript exporter")
    arguments = parser.parse_args()
    config = transformers.AutoConfig.from_pretrained(arguments.name)
    config.use_cache = False
    architecture = (config.architectures or [""])[0]
    has_head = architecture.endswith(("Classification", "LMHeadModel", "CausalLM"))
    loader = getattr(transformers, architecture) if has_head else transformers.AutoModel
    # PyTorch cannot export T5's `sdpa` attention.
    attention = arguments.attention or ("eager" if config.model_type == "t5" else "sdpa")
    model = loader.from_pretrained(arguments.name, config=config, attn_implementation=attention).float()
    if config.is_encoder_decoder:
        model = model.get_encoder()
    batch, length = torch.export.Dim("batch", max=64), torch.export.Dim("length", max=512)
    if hasattr(config, "patch_size"):
        inputs, axes = {"pixel_values": torch.randn(2, 3, 224, 224)}, {0: batch}
    else:
        inputs = {"input_ids": torch.randint(100, (2, 16)), "attention_mask": torch.ones(2, 16, dtype=torch.int64)}
        inputs["attention_mask"][1, 9:], axes = 0, {0: batch, 1: length}
    output = "logits" if has_head else "last_hidden_state"
    if arguments.legacy:
        dynamic = {"dynamic_axes": {name: {axis: it.__name__ for axis, it in axes.items()} for name in inputs}}
    else:
        dynamic = {"dynamic_shapes": ((axes,) * len(inputs),)}
    torch.onnx.export(
        Forward(model, list(inputs), output).eval(),
        tuple(inputs.values()),
        arguments.out,
        input_names=list(inputs),
        output_names=[output],
        opset_version=arguments.opset,
        dynamo=not arguments.legacy,
        **dynamic,
    )


if __name__ == "__main__":
    main()
