# @package models.sim_01
# Simulated. Nearly flawless, and slow: it reasons apart and keeps every digit.
model: sim-01
serve:
  command: "{stepsweep} simulate --host {host} --port {port}"
extra_body:
  simulate:
    faults:
      error_rate: 0.0005
      reasoning: apart
