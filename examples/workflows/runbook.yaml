# stepsweep suite=custom suite.path=examples/workflows/runbook.yaml
name: incident_runbook
description: |
  You are on call, and an alert has fired for a service. Follow the runbook to decide what to do and whom
  to tell.

tables:
  services:
    checkout: {tier: 1, team: payments, requests_per_replica: 120}
    search: {tier: 2, team: discovery, requests_per_replica: 200}
    reports: {tier: 3, team: insights, requests_per_replica: 80}
  error_limit_percent: {1: 1.0, 2: 2.5, 3: 5.0}

inputs:
  service: {type: text, choices: [checkout, search, reports]}
  requests_per_second: {type: integer, min: 400, max: 2400}
  errors_per_second: {type: integer, min: 0, max: 90}
  replicas: {type: integer, min: 4, max: 12}
  minutes_since_deploy: {type: integer, min: 1, max: 120}
  release: {type: integer, min: 200, max: 480}
  deploy_changed_schema: boolean

steps:
  - name: error_percent
    instruction: Work out the errors as a percentage of the requests, rounded to one decimal.
    value: round(100 * errors_per_second / requests_per_second, 1)
  - name: limit
    instruction: Look up the service's tier, and then the error limit for that tier.
    value: error_limit_percent[services[service].tier]
  - name: breached
    instruction: Is error_percent above limit?
    value: error_percent > limit

  - if: not breached
    instruction: If breached is false
    steps:
      - name: decision
        instruction: The decision is "close alert".
        value: "'close alert'"
    else:
      - name: severity
        instruction: The severity is SEV1 if error_percent is at least three times limit, and otherwise SEV2.
        value: "'SEV1' if error_percent >= 3 * limit else 'SEV2'"
      - if: minutes_since_deploy <= 45
        instruction: If the last deploy was at most 45 minutes ago
        steps:
          - name: action
            instruction: >
              If the deploy changed the schema, the action is "freeze deploys". Otherwise it is "roll back to"
              followed by the number of the release before the current one.
            value: "'freeze deploys' if deploy_changed_schema else 'roll back to ' + text(release - 1)"
        else:
          - name: needed
            instruction: Divide the requests per second by the service's requests per replica, and round up.
            value: ceil(requests_per_second / services[service].requests_per_replica)
          - name: target
            instruction: Add 25 percent to needed and round up, but go no higher than 24.
            value: min(24, ceil(needed * 1.25))
          - name: action
            instruction: >
              If target is above the current number of replicas, the action is "scale to" followed by target.
              Otherwise it is "restart replicas".
            value: "'scale to ' + text(target) if target > replicas else 'restart replicas'"
      - name: contact
        instruction: For SEV1 the contact is "incident commander". Otherwise it is the service's team.
        value: "'incident commander' if severity == 'SEV1' else services[service].team"
      - name: decision
        instruction: The decision is action, then the words "and page", then contact.
        value: action + ' and page ' + contact

answer: decision
