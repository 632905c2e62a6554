- id: git-harness
  name: git harness
  description: Hold staged changes to a harness to the rules in its .harness.toml. Needs git-harness on PATH.
  entry: git-harness hook run
  language: system
  pass_filenames: false
  always_run: true
  stages: [pre-commit]
