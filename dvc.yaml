# `make pipeline` writes this file and stages/ from ipubuild/driver/scaffold/.
# Outputs persist, so that a stage that fails leaves the previous ones in place.
stages:
  fingerprint:
    cmd: python -m stages.fingerprint
    deps:
      - ipubuild
      - requirements.lock
      - stages
      - params.yaml
    outs:
      - artifacts/_fingerprints/plan.json: {persist: true}
      - artifacts/_fingerprints/place.json: {persist: true}
      - artifacts/_fingerprints/package.json: {persist: true}
      - artifacts/_fingerprints/validate.json: {persist: true}
      - artifacts/_fingerprints/profile.json: {persist: true}
      - artifacts/_fingerprints/models.json: {persist: true}

  plan:
    foreach: ${models}
    do:
      cmd: python -m stages.plan ${key}
      deps:
        - stages/plan.py
        - artifacts/_fingerprints/plan.json
        - artifacts/_fingerprints/models.json
        - models
      params:
        - models.${key}
        - search
        - diagnostics
      outs:
        - artifacts/${key}/plan.json: {persist: true}

  place:
    foreach: ${models}
    do:
      cmd: python -m stages.place ${key}
      deps:
        - stages/place.py
        - artifacts/_fingerprints/place.json
        - artifacts/${key}/plan.json
      outs:
        - artifacts/${key}/place.json: {persist: true}

  package:
    foreach: ${models}
    do:
      cmd: python -m stages.package ${key}
      deps:
        - stages/package.py
        - artifacts/_fingerprints/package.json
        - artifacts/${key}/place.json
      params:
        - models.${key}
        - schedule
      outs:
        - artifacts/${key}/${key}.ipupkg: {persist: true}
        - artifacts/${key}/plan.yaml: {persist: true}
      metrics:
        - artifacts/${key}/metrics.json: {persist: true, cache: false}

  validate:
    foreach: ${models}
    do:
      cmd: python -m stages.validate ${key}
      deps:
        - stages/validate.py
        - artifacts/_fingerprints/validate.json
        - artifacts/${key}/${key}.ipupkg
      params:
        - validate
      outs:
        - artifacts/${key}/validation.json: {persist: true}

  profile:
    foreach: ${models}
    do:
      cmd: python -m stages.profile ${key}
      deps:
        - stages/profile.py
        - artifacts/_fingerprints/profile.json
        - artifacts/${key}/${key}.ipupkg
        - artifacts/${key}/validation.json
      outs:
        - artifacts/${key}/profile.html: {persist: true}
      plots:
        - artifacts/${key}/operators.csv: {persist: true, template: bar_horizontal, x: modelled_cycles, y: operator}
        - artifacts/${key}/exchanges.csv: {persist: true, template: scatter, x: lower_bound, y: horizon}
