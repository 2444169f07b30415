# What `make bench` measures. docs/archives.md describes the keys, and pages.py turns the results into tables.
# Profiles are left out, because the archive is kept in git.
builds:
  mlp: {model: mlp, profile: false}
  mlp-fp8: {model: mlp, profile: false, set: {models.mlp.precision: fp8}}
  mlp-fp8-blocks:
    model: mlp
    profile: false
    set: &three-blocks {models.mlp.precision: fp8, models.mlp.batch: 2, models.mlp.blocks: 3}
  attention: {model: attention, profile: false}
  attention-blocked: {model: attention, profile: false, set: &blocked {search.attention: blocked}}
  attention-materialized: {model: attention, profile: false, set: &materialized {search.attention: materialized}}
  vit: {model: vit, profile: false, set: {validate.calls: 1}}
  vit-batch-2: {model: vit, profile: false, set: {models.vit.batch: 2, validate.calls: 1}}
  long-blocked: &shape
    model: attention
    profile: false
    validate: false
    may_not_fit: true
    set: {models.attention.tokens: 4096, <<: *blocked}
  long-materialized:
    <<: *shape
    set: {models.attention.tokens: 4096, <<: *materialized}
  short-blocked:
    <<: *shape
    set: {models.attention.tokens: 64, models.attention.tiles: 64, <<: *blocked}
  short-materialized:
    <<: *shape
    set: {models.attention.tokens: 64, models.attention.tiles: 64, <<: *materialized}
  # Under the conditions of the peer's runs, which peer.py names. Only these are set beside its cycles.
  # The host writes its MLP's and its attention's input wherever it is used, and its ViT's input once.
  mlp-one-copy: {model: mlp, profile: false, set: &peer-mlp {search.weight_copies: 1, search.input_copies: null}}
  mlp-fp8-one-copy: {model: mlp, profile: false, set: {models.mlp.precision: fp8, <<: *peer-mlp}}
  attention-fused:
    model: attention
    profile: false
    set: {models.attention.fused_qkv: true, search.weight_copies: 46, search.input_copies: null}
  vit-one-copy: {model: vit, profile: false, set: &peer-vit {validate.calls: 1, search.weight_copies: 1, <<: *materialized}}
  vit-batch-2-one-copy:
    model: vit
    profile: false
    validate: false
    set: {models.vit.batch: 2, <<: *peer-vit}
  # Our planner with the peer's kernels, and with inputs written wherever they are used.
  mlp-peer-prices: &priced
    model: mlp
    profile: false
    validate: false
    set: &peer-prices {target.prices: peer, search.input_copies: null}
  mlp-fp8-peer-prices: {<<: *priced, set: {models.mlp.precision: fp8, <<: *peer-prices}}
  attention-peer-prices: {<<: *priced, model: attention}
  vit-peer-prices: {<<: *priced, model: vit}
  vit-batch-2-peer-prices: {<<: *priced, model: vit, set: {models.vit.batch: 2, <<: *peer-prices}}
  mlp-streamed: {<<: *priced, set: &streamed {target.streamed_gemm: true}}
  mlp-fp8-streamed: {<<: *priced, set: {models.mlp.precision: fp8, <<: *streamed}}
  attention-streamed: {<<: *priced, model: attention, set: *streamed}
  vit-streamed: {<<: *priced, model: vit, set: *streamed}
  vit-batch-2-streamed: {<<: *priced, model: vit, set: {models.vit.batch: 2, <<: *streamed}}

benchmarks:
  rebuild-mlp: {bench: build, model: mlp}
  rebuild-vit: {bench: build, model: vit, quick: true}
  expand-mlp: {bench: expansion, model: mlp}
  expand-blocked: {bench: expansion, model: attention, set: *blocked}
  expand-materialized: {bench: expansion, model: attention, set: *materialized}
  expand-blocks: {bench: expansion, model: mlp, set: *three-blocks}
  estimates: {bench: estimates, model: mlp}
  placement: {bench: placement}

schedules:
  fast: {snapshots: &siglip mlp-b1_t1472_e957082.*, effort: fast, warmup: 1}
  default: {snapshots: "*", warmup: 1}
  best: {snapshots: *siglip, effort: best}
  generated-small: {generate: 120000}
  generated-large: {generate: 1200000}
