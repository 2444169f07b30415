"""The files of a project: what `init` writes, and where the checkout's own dvc.yaml and stages/ come from."""
