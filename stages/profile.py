"""Write a model's profile, and the tables that DVC plots."""

from ipubuild.cli.stages import model_stage

model_stage("profile")
