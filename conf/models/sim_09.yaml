# @package models.sim_09
# Simulated. A reasoner that loops until the cap, more so on long procedures.
model: sim-09
serve:
  command: "{stepsweep} simulate --host {host} --port {port}"
extra_body:
  simulate:
    latency_s: 0.09
    latency_spread: 0.5
    token_s: 7.0e-05
    faults:
      error_rate: 0.008
      step_growth: 0.01
      looping: 0.06
      missing_answer: 0.02
      lapse_growth: 0.05
      digits: 8
      notation: prose
      reasoning: apart
