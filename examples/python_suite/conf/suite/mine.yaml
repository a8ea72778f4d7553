# From examples/python_suite: stepsweep --config-dir conf suite=mine
factory: my_package.digits:DigitSumSuite
steps: [5, 20]  # how many digits there are to add
samples: 10  # per length
seed: 1
