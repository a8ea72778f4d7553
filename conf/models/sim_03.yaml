# @package models.sim_03
# Simulated. Strong, and often mends a wrong first answer.
model: sim-03
serve:
  command: "{stepsweep} simulate --host {host} --port {port}"
extra_body:
  simulate:
    latency_s: 0.08
    latency_spread: 0.5
    token_s: 5.0e-05
    faults:
      error_rate: 0.002
      step_growth: 0.01
      self_corrected: 0.12
      digits: 10
      reasoning: inline
