include: _common_yaml
task: stepsweep_procbench
dataset_kwargs:
  suite: procbench
