"""Record the code that each later stage depends on."""

from ipubuild.cli.stages import fingerprint_stage

fingerprint_stage()
