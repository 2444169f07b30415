"""Schedule a model's finalists, and package the best."""

from ipubuild.cli.stages import model_stage

model_stage("package")
