# @package models.sim_08
# Simulated. Mixes up the order of operands, and skips steps.
model: sim-08
serve:
  command: "{stepsweep} simulate --host {host} --port {port}"
extra_body:
  simulate:
    latency_s: 0.03
    latency_spread: 0.5
    token_s: 3.0e-05
    faults:
      error_rate: 0.008
      look_back_growth: 0.2
      error_types:
        swapped_operands: 4
        arithmetic_slip: 1
      skipped_step: 0.04
      lapse_growth: 0.04
      digits: 8
      notation: values
