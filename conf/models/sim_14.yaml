# @package models.sim_14
# Simulated. The weakest and the fastest: it rarely gets past 10 steps.
model: sim-14
serve:
  command: "{stepsweep} simulate --host {host} --port {port}"
extra_body:
  simulate:
    latency_s: 0.005
    latency_spread: 0.5
    token_s: 1.0e-05
    faults:
      error_rate: 0.12
      stopped_early: 0.15
      no_trace: 0.1
      missing_answer: 0.1
      looping: 0.05
      lapse_growth: 0.01
      digits: 5
