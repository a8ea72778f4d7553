# @package models.sim_04
# Simulated. Strong at look-back 1, but fetches the wrong operand as look-back grows.
model: sim-04
serve:
  command: "{stepsweep} simulate --host {host} --port {port}"
extra_body:
  simulate:
    latency_s: 0.05
    latency_spread: 0.5
    token_s: 4.0e-05
    faults:
      error_rate: 0.002
      look_back_growth: 1.5
      error_types:
        wrong_operand: 4
        arithmetic_slip: 1
      digits: 10
      notation: latex
