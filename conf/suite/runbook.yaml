# Runbooks that an agent carries out by calling tools: stepsweep suite=runbook [suite.path=FILE.yaml]
factory: runbook
path: null  # your runbook; null generates them
world: null  # a Python file whose class World answers the calls, in place of the tools' expressions
steps: []  # the lengths, in required calls; empty means [1, 2, 5, 10, 20, 50], or all that your runbook has
samples: 20  # per length, where inputs are drawn
most_cases: null  # per length, where cases are listed; null runs them all
seed: 434
max_calls: null  # tool calls in one attempt; null is twice what the item needs, plus 10
