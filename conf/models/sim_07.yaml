# @package models.sim_07
# Simulated. Keeps 4 digits, so its faithful traces drift to wrong answers.
model: sim-07
serve:
  command: "{stepsweep} simulate --host {host} --port {port}"
extra_body:
  simulate:
    latency_s: 0.02
    latency_spread: 0.5
    token_s: 2.0e-05
    faults:
      error_rate: 0.004
      wrong_answer: 0.03
      digits: 4
      notation: table
