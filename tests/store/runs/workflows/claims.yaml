# An insurer's rule for a household claim, tested with the prompts that run in production.
name: claims
system: system.txt
prompt: prompt.txt
cases: cases.csv
tables:
  deductibles: {basic: 500, plus: 250, premium: 100}
  limits: {basic: 2000, plus: 5000, premium: 20000}
inputs:
  plan: {type: text, choices: [basic, plus, premium]}
  policy_start: date
  incident_date: date
  reported_date: date
  amount: {type: number, decimals: 2}
steps:
  - name: days_covered
    instruction: Count the days from the policy's start to the incident.
    value: incident_date - policy_start
  - name: days_to_report
    instruction: Count the days from the incident to its report.
    value: reported_date - incident_date
  - name: decision
    instruction: The decision is deny if days_covered is below 30 or days_to_report is above 60, and otherwise approve.
    value: "'deny' if days_covered < 30 or days_to_report > 60 else 'approve'"
  - if: decision == 'approve'
    instruction: If the decision is approve
    steps:
      - name: payout
        instruction: Take the plan's deductible off the amount, but do not go below 0.
        value: max(amount - deductibles[plan], 0)
      - name: payout
        instruction: Lower payout to the plan's limit if it is above it.
        value: min(payout, limits[plan])
    else:
      - name: payout
        instruction: The payout is 0.
        value: 0
answer: [decision, payout]
json_keys:
  payout: payment.amount
