"""Simulate a model's package, and compare it with the reference."""

from ipubuild.cli.stages import model_stage

model_stage("validate")
