# stepsweep suite=custom suite.path=examples/workflows/loan.yaml
name: loan_schedule
description: |
  Draw up the repayment schedule of a short loan with a fixed monthly payment, and find what the loan
  costs the borrower. All amounts are in dollars.

tables:
  annual_rate_percent: {A: 5.9, B: 8.4, C: 12.75, D: 18.0}

inputs:
  principal: {type: number, min: 500, max: 5000, decimals: 2}
  monthly_payment: {type: integer, min: 250, max: 1500}
  credit_grade: {type: text, choices: [A, B, C, D]}
  existing_customer: boolean

# Loans that take from 2 to 9 months to repay.
require: monthly_payment <= principal <= 8 * monthly_payment

steps:
  - name: rate
    instruction: >
      Look up the annual rate, in percent, for the credit grade. Take 0.5 off it for an existing customer.
    value: annual_rate_percent[credit_grade] - (0.5 if existing_customer else 0)
  - name: balance
    instruction: The balance starts at the principal.
    value: principal
  - name: total_interest
    instruction: Start the total of interest at 0.
    value: 0

  - while: balance > 0
    max_passes: 12
    instruction: Repeat, once for each month, while balance is above 0
    steps:
      - name: interest
        instruction: Multiply balance by rate, divide by 1200, and round to cents.
        value: round(balance * rate / 1200, 2)
      - name: payment
        instruction: Take the monthly payment, or balance plus interest if that is less.
        value: min(monthly_payment, balance + interest)
      - name: balance
        instruction: Add interest to balance and subtract payment.
        value: balance + interest - payment
      - name: total_interest
        instruction: Add interest to total_interest.
        value: total_interest + interest

  - name: fee
    instruction: Take 1.5 percent of the principal, rounded to cents, or 25 if that is more.
    value: max(25, round(principal * 0.015, 2))
  - name: cost_of_credit
    instruction: Add total_interest and fee.
    value: total_interest + fee
