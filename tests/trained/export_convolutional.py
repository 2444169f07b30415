"""Export a picture classifier or Whisper's encoder, and an input for it. It needs PyTorch and scikit-image.

python export_convolutional.py NAME OUT.onnx IN.npz
"""

import sys

import numpy as np
import skimage.data
import torch
import transformers

IMAGENET_MEAN, IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
SAMPLES_PER_SECOND = 16_000


class Forward(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, x):
        return self.model(x)[0]


def photograph():
    """The middle of a photograph of a cat."""
    pixels = skimage.data.chelsea()[38:262, 113:337] / 255
    return np.float32((pixels - IMAGENET_MEAN) / IMAGENET_DEVIATION).transpose(2, 0, 1)[None]


def spectrogram(name):
    """Of a synthetic sound: bursts of a gliding tone with its overtones, in noise. Silence fills the rest."""
    time = np.arange(20 * SAMPLES_PER_SECOND) / SAMPLES_PER_SECOND
    phase = 2 * np.pi * np.cumsum(140 + 40 * np.sin(1.7 * time)) / SAMPLES_PER_SECOND
    tone = sum(np.sin(n * phase) * (1 + np.sin(3 * time + n)) / n for n in range(1, 25))
    sound = 0.1 * tone * np.maximum(np.sin(11 * time), 0) + np.random.default_rng(0).normal(0, 0.003, len(time))
    extractor = transformers.WhisperFeatureExtractor.from_pretrained(name)
    return extractor(sound, sampling_rate=SAMPLES_PER_SECOND, return_tensors="np")["input_features"]


def main(name, out, inputs):
    if "whisper" in name:
        model, x = transformers.WhisperModel.from_pretrained(name).encoder, spectrogram(name)
        given, result = "input_features", "last_hidden_state"
    else:
        model, x = transformers.AutoModelForImageClassification.from_pretrained(name), photograph()
        given, result = "pixel_values", "logits"
    np.savez(inputs, **{given: x})
    torch.onnx.export(
        Forward(model).eval(), (torch.tensor(x),), out, input_names=[given], output_names=[result], opset_version=20
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
