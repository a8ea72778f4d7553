# @package models.small
# Simulated, with a made-up price. The cheapest, but always wrong on a fifth of its steps.
model: sim-small
price: {input: 0.05, output: 0.2}
serve:
  command: "{stepsweep} simulate --host {host} --port {port}"
extra_body:
  simulate:
    latency_s: 0.01
    latency_spread: 0.5
    faults: {fixed_error_rate: 0.2}
