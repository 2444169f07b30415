"""Search for a model's finalists."""

from ipubuild.cli.stages import model_stage

model_stage("plan")
