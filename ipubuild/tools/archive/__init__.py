"""Archives: measurements, kept with all that is needed to make them again.

The files of an archive:
- `manifest.json`: the format version, and every other file's SHA-256.
- `params.json` and `recipe.json`: the resolved parameters, and what was measured.
- `source.tar.xz`: the compiler, uncommitted edits included.
- `provenance.json`: its version and commit, library versions, the machine, and the digests of input files.
- `results.json`: by measurement, the commands, the figures, and every sample of each timing.
- `events.jsonl.xz`: the event log of every build and validation.
- `builds/NAME/`: metrics, the plan file, the profile and validation logs, also those from devices.
Weights that are given by a Hugging Face name are downloaded again, and are pinned only by the package's digest.
"""
