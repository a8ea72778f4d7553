include: _common_yaml
task: stepsweep_custom
dataset_kwargs:
  suite: custom
