# @package models.sim_06
# Simulated. Accurate, but gives up on long procedures.
model: sim-06
serve:
  command: "{stepsweep} simulate --host {host} --port {port}"
extra_body:
  simulate:
    latency_s: 0.03
    latency_spread: 0.5
    token_s: 3.0e-05
    faults:
      error_rate: 0.004
      stopped_early: 0.04
      lapse_growth: 0.15
      digits: 9
