# docs/parameters.md describes every key.
models:
  mlp:
    kind: mlp
    batch: 1
    tokens: 729
    width: 1152
    hidden: 4304
    precision: f16
    tiles: 1472
    seed: 0
  attention:
    kind: attention
    batch: 1
    tokens: 729
    width: 1152
    heads: 16
    precision: f16
    tiles: 1472
    seed: 0
  vit:
    kind: vit
    batch: 1
    tokens: 729
    width: 1152
    heads: 16
    hidden: 4304
    layers: 27
    precision: fp8
    tiles: 1472
    seed: 0

target:
  prices: own

search:
  weight_copies: null  # as many as fit
  input_copies: 1  # the host writes each input once
  pairing: true
  attention: auto
  finalists: 4

schedule:
  effort: default

validate:
  absolute: null  # null takes each model's own limit
  relative: null
  cosine: null
  calls: 2

diagnostics:
  gemm: {}
  materialize: false
