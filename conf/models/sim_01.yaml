# @package models.sim_01
# Simulated. Nearly flawless, and slow: it reasons apart and keeps every digit.
model: sim-01
serve:
  command: "{stepsweep} simulate --host {host} --port {port}"
extra_body:
  simulate:
    latency_s: 0.12
    latency_spread: 0.5
    token_s: 0.0001
    faults:
      error_rate: 0.0005
      reasoning: apart
