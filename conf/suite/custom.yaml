# Your own workflow, described in YAML.
factory: custom
path: null  # the workflow file; required
steps: []  # keep only items of these lengths; empty means every length that the workflow has
samples: 50  # per length, where inputs are drawn
most_cases: null  # per length, where cases are listed; null runs them all
seed: 434
