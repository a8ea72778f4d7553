# @package models.sim_13
# Simulated. Weak: errors of every type, and a little of most lapses.
model: sim-13
serve:
  command: "{stepsweep} simulate --host {host} --port {port}"
extra_body:
  simulate:
    latency_s: 0.05
    latency_spread: 0.5
    token_s: 4.0e-05
    faults:
      error_rate: 0.05
      step_growth: 0.01
      look_back_growth: 0.1
      error_types:
        arithmetic_slip: 3
        wrong_operand: 2
        wrong_operation: 1
        swapped_operands: 1
      missing_answer: 0.05
      premature_answer: 0.05
      stopped_early: 0.05
      skipped_step: 0.03
      extra_steps: 0.03
      looping: 0.03
      lapse_growth: 0.02
      digits: 6
      reasoning: inline
