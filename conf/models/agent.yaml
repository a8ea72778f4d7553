# @package models.agent
# Your own agent, for suite=runbook: FILE.py:FUNCTION, a command, or an address on this machine.
#   stepsweep suite=runbook 'models=[desk:agent]' models.desk.agent=desk.py:run
agent: ???
limits:
  concurrency: 8
