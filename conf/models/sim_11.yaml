# @package models.sim_11
# Simulated. Misreads operators, and runs past the last step.
model: sim-11
serve:
  command: "{stepsweep} simulate --host {host} --port {port}"
extra_body:
  simulate:
    latency_s: 0.02
    latency_spread: 0.5
    token_s: 2.0e-05
    faults:
      error_rate: 0.02
      error_types:
        wrong_operation: 3
        wrong_operand: 1
        arithmetic_slip: 1
      extra_steps: 0.15
      digits: 8
