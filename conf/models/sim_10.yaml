# @package models.sim_10
# Simulated. Answers before it has finished.
model: sim-10
serve:
  command: "{stepsweep} simulate --host {host} --port {port}"
extra_body:
  simulate:
    latency_s: 0.04
    latency_spread: 0.5
    token_s: 3.0e-05
    faults:
      error_rate: 0.012
      look_back_growth: 0.2
      premature_answer: 0.15
      self_corrected: 0.03
      lapse_growth: 0.02
      digits: 8
      notation: markdown
