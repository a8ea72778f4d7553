include: _common_yaml
task: stepsweep_manual
dataset_kwargs:
  suite: manual
