# Runbooks that an agent carries out by calling tools: stepsweep suite=runbook [suite.path=FILE.yaml]
factory: runbook
path: null  # your runbook; null generates them
world: null  # a Python file whose class World answers the calls, in place of the tools' expressions
cases: null  # a table of cases, in place of those that the file lists or draws
steps: []  # the lengths, in required calls; empty means [1, 2, 5, 10, 20, 50], or all that your runbook has
samples: 20  # per length, where inputs are drawn
most_cases: null  # per length, as for a trial; null runs them all
edge_cases: null  # false leaves out the inputs that are added for rare branches and thresholds
seed: 434
max_calls: null  # tool calls in one attempt; null is twice what the item needs, plus 10
