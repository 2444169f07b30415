"""Why an operator that has no translation cannot be compiled, and what to do instead."""

_REASONS = {
    ("NonZero", "Compress", "Unique", "NonMaxSuppression"): (
        "its result's shape depends on values, and shapes are fixed; keep the shape, and select with a mask and Where"
    ),
    ("Range", "ConstantOfShape"): (
        "its result's shape depends on values, and shapes are fixed; give it constants, and add any offset after"
    ),
    ("If",): "its condition depends on an input's values; compute both branches and choose with Where",
    ("Loop", "Scan"): "loops are not supported; export the model with the loop unrolled",
    ("RNN", "GRU", "LSTM"): "recurrent layers are not supported; export their steps unrolled, as cells",
    ("RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike", "Bernoulli", "Multinomial"): (
        "nothing draws random numbers; make them an input, or export the model after eval()"
    ),
}


def why_unknown(kind: str) -> str:
    if "Sequence" in kind and kind != "ReverseSequence":
        return "sequences are not supported; use Split and Concat"
    if kind.startswith("com.microsoft."):
        return "no such operator is supported; use the file as it was before onnxruntime optimized it"
    known = (reason for kinds, reason in _REASONS.items() if kind in kinds)
    return next(known, "no such operator is supported; write it with the operators that are, or compute it outside")
