"""Generate text on the simulator, one token a call, with the cached keys and values on the chip.

    python generate.py PACKAGE NAME PROMPT [--tokens N]

PACKAGE is a step from `export_decoder.py`, built for one token with `--state auto`. NAME is the model on Hugging Face,
whose tokenizer is used. It needs `pip install 'tokenizers<1'`.
"""

import argparse

import numpy as np
from huggingface_hub import hf_hub_download

import ipubuild


def step_inputs(token, position, past):
    """The cache fills from its end, so the mask hides the zeros at its start."""
    mask = np.arange(past + 1) >= past - position
    return {"input_ids": [[token]], "position_ids": [[position]], "attention_mask": mask[None]}


def generated(chip, prompt, count, past):
    """The likeliest tokens to follow those of the prompt."""
    tokens = list(prompt)
    for position in range(len(prompt) + count - 1):
        logits = chip(step_inputs(tokens[position], position, past))["logits"]
        if position + 1 == len(tokens):
            tokens.append(int(logits.argmax()))
            yield tokens[-1]


def main():
    from tokenizers import Tokenizer

    parser = argparse.ArgumentParser()
    parser.add_argument("package")
    parser.add_argument("name")
    parser.add_argument("prompt")
    parser.add_argument("--tokens", type=int, default=32, help="how many to generate")
    parser.add_argument("--past", type=int, default=127, help="how many the package's cache holds")
    arguments = parser.parse_args()
    tokenizer = Tokenizer.from_file(hf_hub_download(arguments.name, "tokenizer.json"))
    chip, prompt = ipubuild.load(arguments.package).start(), tokenizer.encode(arguments.prompt).ids
    print(arguments.prompt, end="", flush=True)
    for token in generated(chip, prompt, arguments.tokens, arguments.past):
        print(tokenizer.decode([token]), end="", flush=True)
    print()


if __name__ == "__main__":
    main()
