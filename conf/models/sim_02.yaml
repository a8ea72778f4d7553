# @package models.sim_02
# Simulated. Careful, but keeps only 8 digits, which the paper's scoring punishes.
model: sim-02
serve:
  command: "{stepsweep} simulate --host {host} --port {port}"
extra_body:
  simulate:
    faults:
      error_rate: 0.001
      digits: 8
      notation: markdown
      reasoning: apart
