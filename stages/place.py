"""Expand, link and place a model's finalists."""

from ipubuild.cli.stages import model_stage

model_stage("place")
