# @package models.large
# Simulated, with a made-up price. Accurate and dear.
model: sim-large
price: {input: 3.0, output: 15.0}
serve:
  command: "{stepsweep} simulate --host {host} --port {port}"
extra_body:
  simulate:
    latency_s: 0.05
    latency_spread: 0.5
    faults: {error_rate: 0.0002}
