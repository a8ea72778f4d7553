# Your own workflow, described in YAML.
factory: custom
path: null  # the workflow file; required
cases: null  # a table of cases, in place of those that the file lists or draws
steps: []  # keep only items of these lengths; empty means every length that the workflow has
samples: 50  # per length, where inputs are drawn
most_cases: null  # per length, as for a trial; null runs them all
edge_cases: null  # false leaves out the inputs that are added for rare branches and thresholds
seed: 434
