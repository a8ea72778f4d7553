# @package models.medium
# Simulated, with a made-up price. Slips at one step in 80, and costs little.
model: sim-medium
price: {input: 0.15, output: 0.6}
serve:
  command: "{stepsweep} simulate --host {host} --port {port}"
extra_body:
  simulate:
    latency_s: 0.02
    latency_spread: 0.5
    faults: {error_rate: 0.012}
