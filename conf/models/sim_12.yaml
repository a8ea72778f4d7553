# @package models.sim_12
# Simulated. Often leaves out its work or its answer.
model: sim-12
serve:
  command: "{stepsweep} simulate --host {host} --port {port}"
extra_body:
  simulate:
    latency_s: 0.01
    latency_spread: 0.5
    token_s: 1.0e-05
    faults:
      error_rate: 0.03
      look_back_growth: 0.1
      no_trace: 0.25
      missing_answer: 0.2
      digits: 7
      notation: values
