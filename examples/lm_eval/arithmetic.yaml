include: _common_yaml
task: stepsweep_arithmetic
dataset_kwargs:
  suite: arithmetic
