"""Save what a decoder's step takes of a text: its mask, and the keys and values of the encoder's output.

python encode.py NAME TEXT OUT.npz
"""

import sys

import numpy as np
import torch
import transformers

name, text, out = sys.argv[1:]
source = transformers.AutoTokenizer.from_pretrained(name)(text, return_tensors="pt")
with torch.no_grad():
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(name)
    cache = model(**source, decoder_input_ids=torch.zeros(1, 1, dtype=torch.int64)).past_key_values
arrays = {
    f"past_key_values.{number}.encoder.{part}": tensor.numpy()
    for number, layer in enumerate(cache.cross_attention_cache.layers)
    for part, tensor in (("key", layer.keys), ("value", layer.values))
}
np.savez(out, encoder_attention_mask=source["attention_mask"].numpy(), **arrays)
