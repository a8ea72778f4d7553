# @package models.sim_02
# Simulated. Careful, but keeps only 8 digits, which the paper's scoring punishes.
model: sim-02
serve:
  command: "{stepsweep} simulate --host {host} --port {port}"
extra_body:
  simulate:
    latency_s: 0.1
    latency_spread: 0.5
    token_s: 8.0e-05
    faults:
      error_rate: 0.001
      digits: 8
      notation: markdown
      reasoning: apart
