# The paper's whole grid: 55 datasets of 1,000 items.
factory: arithmetic
inputs: [float_0_1, float_1_10, int_1_10, float_10_100, int_10_100]  # any int_LOW_HIGH or float_LOW_HIGH
operations: [add, subtract, multiply, divide, mixed]  # all but mixed exist at look-back 1 only
look_back: [1, 2, 3, 4, 5, 6, 7]  # how many of the latest results a step may use
steps: [5, 15, 25, 35, 45, 55, 65, 75, 85, 95]
samples: 100  # per dataset and length
seed: 434  # the authors'
variant: paper  # or sound: a flawless executor is always right; or strict: and one wrong step is always wrong
prompts: null  # the authors' prompts.json, in place of our wording
tolerance: 1.0e-4  # relative, for our scoring: the room for drift from rounded steps
chunk_steps: 10  # steps in each turn of the chunked strategy
shots: 2  # worked examples in the few_shot strategy
imported_prompt: null  # for `stepsweep import`: authors, if the replies are to their prompt, whose example is 42
