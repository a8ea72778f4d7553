# @package models.sim_05
# Simulated. Starts well and tires: its error rate grows with every step.
model: sim-05
serve:
  command: "{stepsweep} simulate --host {host} --port {port}"
extra_body:
  simulate:
    latency_s: 0.07
    latency_spread: 0.5
    token_s: 6.0e-05
    faults:
      error_rate: 0.002
      step_growth: 0.15
      error_types:
        arithmetic_slip: 3
        wrong_operand: 1
      digits: 9
      notation: prose
      reasoning: inline
