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

search:
  weight_copies: null  # as many as fit
  pairing: true
  finalists: 4

schedule:
  effort: default

validate:
  absolute: 0.03
  relative: 0.05
  calls: 2

diagnostics:
  gemm: {}
  materialize: false
