# yaml-language-server: $schema=../../../suites/workflow_language/schema.json
# stepsweep suite=custom suite.path=examples/workflows/tax/worksheet.yaml
# Add suite.cases=examples/workflows/tax/cases.csv to run the sheet of cases in place of drawn ones.
# The country, its rules and its rates are made up.
name: income_tax
description: |
  Fill in a household's income tax worksheet for one year. All amounts are in dollars.

  The tax on an amount comes from its row of the brackets: take base, add percent of the part of the amount
  that is above over, and round to cents.

tables:
  standard_deduction: {single: 12000, joint: 24000, head: 18000}
  credit_fades_from: {single: 90000, joint: 150000, head: 110000}

table_files:
  brackets:
    file: brackets.csv
    columns: {status: text, over: integer, base: integer, percent: number}
    key: status
    from: over

inputs:
  status: {type: text, choices: [single, joint, head], description: How the household files}
  age: {type: integer, min: 18, max: 90, description: The older filer's age on the last day of the year}
  children: {type: integer, min: 0, max: 4}
  wages: {type: number, min: 0, max: 220000}
  interest: {type: number, min: 0, max: 6000, default: 0}
  gains: {type: number, min: -9000, max: 40000, default: 0, description: Long-term gains. A loss is negative}
  pension_paid: {type: number, min: 0, max: 9000, default: 0, description: Paid into a pension plan}
  itemized: {type: number, min: 2000, max: 40000, optional: true, description: The total of itemized deductions}
  withheld: {type: number, min: 0, max: 40000, description: Tax already taken from wages}

formulas:
  percent_of(amount, percent): round(amount * percent / 100, 2)
  tax_in(row, amount): row.base + percent_of(amount - row.over, row.percent)
  tax_on(amount): tax_in(brackets[status, amount], amount)

steps:
  - name: counted_gains
    instruction: Take the gains, but count a loss only down to -3000.
    value: max(gains, -3000)
  - name: total_income
    instruction: Add wages, interest and counted_gains.
    value: wages + interest + counted_gains
  - let: pension_limit
    instruction: The pension limit is 7000 from the age of 50, and 6000 before it.
    value: 7000 if age >= 50 else 6000
  - name: pension_relief
    instruction: Take the smallest of pension_paid, the pension limit and wages.
    value: min(pension_paid, pension_limit, wages)
  - name: adjusted_income
    instruction: Subtract pension_relief from total_income.
    value: total_income - pension_relief
  - name: standard
    instruction: Look up the standard deduction for the status, and add 1500 from the age of 65.
    value: standard_deduction[status] + (1500 if age >= 65 else 0)
  - name: deduction
    instruction: Take standard, or the itemized deductions if they are given and larger.
    value: max(standard, itemized) if given(itemized) else standard
  - name: taxable
    instruction: Subtract deduction from adjusted_income.
    value: adjusted_income - deduction

  - if: taxable <= 0
    instruction: If taxable is 0 or less
    steps:
      - name: balance
        instruction: All that was withheld comes back, so the balance is withheld with a minus sign.
        value: -withheld
      - stop: true

  - name: plain_tax
    instruction: Work out the tax on taxable.
    value: tax_on(taxable)
  - if: counted_gains > 0
    instruction: If counted_gains is above 0
    steps:
      - name: favored
        instruction: Take the smaller of counted_gains and taxable.
        value: min(counted_gains, taxable)
      - name: ordinary
        instruction: Subtract favored from taxable.
        value: taxable - favored
      - name: ordinary_tax
        instruction: Work out the tax on ordinary.
        value: tax_on(ordinary)
      - name: gains_tax
        instruction: Take 15 percent of favored, rounded to cents.
        value: percent_of(favored, 15)
      - name: tax
        instruction: Take the smaller of plain_tax and the sum of ordinary_tax and gains_tax.
        value: min(plain_tax, ordinary_tax + gains_tax)
  - else:
      - name: tax
        instruction: The tax is plain_tax.
        value: plain_tax

  - name: excess
    instruction: Subtract the income at which the status's credit starts to fade from adjusted_income.
    value: adjusted_income - credit_fades_from[status]
  - if: children == 0
    instruction: If there are no children
    steps:
      - name: child_credit
        instruction: The child credit is 0.
        value: 0
  - elif: excess <= 0
    instruction: If excess is 0 or less
    steps:
      - name: child_credit
        instruction: Multiply the number of children by 1800.
        value: children * 1800
  - else:
      - name: reduction
        instruction: Take 50 for each 1000, or part of 1000, in excess.
        value: 50 * ceil(excess / 1000)
      - name: child_credit
        instruction: Multiply the number of children by 1800 and subtract reduction, but go no lower than 0.
        value: max(0, children * 1800 - reduction)
  - name: after_credit
    instruction: Subtract child_credit from tax, but go no lower than 0.
    value: max(0, tax - child_credit)

  - if: adjusted_income > 200000 and interest + counted_gains > 0
    instruction: If adjusted_income is above 200000, and interest plus counted_gains is above 0
    steps:
      - name: surtax_base
        instruction: Take the smaller of interest plus counted_gains and the part of adjusted_income above 200000.
        value: min(interest + counted_gains, adjusted_income - 200000)
      - name: total_tax
        instruction: Add 4 percent of surtax_base, rounded to cents, and a filing charge of 75 to after_credit.
        value: after_credit + percent_of(surtax_base, 4) + 75
  - else:
      - name: total_tax
        instruction: The total tax is after_credit.
        value: after_credit

  - name: owed
    instruction: Subtract withheld from total_tax.
    value: total_tax - withheld
  - name: penalty
    instruction: Take 3 percent of owed, rounded to cents, if owed is 1000 or more. Otherwise it is 0.
    value: percent_of(owed, 3) if owed >= 1000 else 0
  - name: balance
    instruction: Add penalty to owed. A negative balance is a refund.
    value: owed + penalty

answer: balance
