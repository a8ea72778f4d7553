# An incident playbook: stepsweep suite=runbook suite.path=examples/runbooks/incident.yaml 'models=[sim_07]'
name: incident
description: You are on call, and the alert below has fired.

inputs:
  alert: {type: integer, min: 1000, max: 9999}
  service: {type: text, choices: [checkout, search, billing]}
  error_rate: {type: number, min: 0.5, max: 12, decimals: 1}
  new_release: boolean
  sick: {type: integer, min: 1, max: 4}
  slow_start: {type: integer, min: 0, max: 2}
  pager_down: {type: boolean, choices: [false, false, true]}
shown: [alert]

tables:
  teams: {checkout: payments, search: discovery, billing: payments}

state:
  drained: {}

tools:
  get_alert:
    description: Gives an alert's service and its error rate in percent.
    reads: {alert: integer}
    returns: {service: service, error_rate: error_rate}
  get_release:
    description: Says whether a service was released in the last hour.
    reads: {service: text}
    returns: {recent: new_release, release: token('rel-')}
  list_sick_hosts:
    description: Lists the hosts of a service that fail their checks.
    reads: {service: text}
    returns:
      hosts: "[service + '-' + text((alert + 7 * n) % 90 + 10) for n in range(sick)]"
  get_health:
    description: Says whether a service is healthy.
    reads: {service: text}
    returns: {healthy: attempt > slow_start}
  page:
    description: Pages a team.
    writes: {team: text, message: text}
    fails: [{if: pager_down, error: The pager did not answer.}]
  post_in_chat:
    description: Posts in a team's channel.
    writes: {team: text, message: text}
  email:
    description: Sends a team an email.
    writes: {team: text, message: text}
  roll_back:
    description: Rolls a release back.
    writes: {release: text}
  drain:
    description: Takes a host out of service.
    writes: {host: text}
    sets: {"drained[host]": true}
  restart:
    description: Restarts a host, and puts it back in service.
    writes: {host: text}
    sets: {"drained[host]": false}
  add_note:
    description: Adds a note to an alert.
    writes: {alert: integer, note: text}
  resolve:
    description: Resolves an alert.
    writes: {alert: integer}
    returns: {incident: token('INC-')}

steps:
  - {call: get_alert, with: {alert: alert}, as: fired, instruction: Read the alert.}
  - {let: team, value: "teams[fired.service]"}
  - if: fired.error_rate >= 5
    instruction: If the error rate is 5% or more
    steps:
      - {call: page, with: {team: team}, retries: 2, instruction: Page the service's team.}
    else:
      - one_of:
          - {call: post_in_chat, with: {team: team}, instruction: Tell the service's team in chat.}
          - {call: email, with: {team: team}, instruction: Tell the service's team by email.}
  - {call: get_release, with: {service: fired.service}, as: latest, instruction: Look for a recent release.}
  - if: latest.recent
    instruction: If there is one
    steps:
      - {call: roll_back, with: {release: latest.release}, instruction: Roll it back.}
    else:
      - {call: list_sick_hosts, with: {service: fired.service}, as: listed, instruction: List the sick hosts.}
      - for: host
        in: listed.hosts
        any_order: true
        instruction: For each of them
        steps:
          - {call: drain, with: {host: host}, instruction: Drain it.}
          - {call: restart, with: {host: host}, instruction: Then restart it.}
  - {call: get_health, with: {service: fired.service}, as: health, instruction: Check the service's health.}
  - while: not health.healthy
    max_passes: 5
    instruction: While it is not healthy
    steps:
      - {call: get_health, with: {service: fired.service}, as: health, instruction: Check it again.}
  - optional:
      - {call: add_note, with: {alert: alert}, instruction: Add a note on what you did.}
  - {call: resolve, with: {alert: alert}, as: resolved, instruction: "Resolve the alert, and report the incident."}

report: {incident: resolved.incident}
