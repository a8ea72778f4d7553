# A refund desk: stepsweep suite=runbook suite.path=examples/runbooks/refund.yaml 'models=[sim_07]'
name: refund
description: You work at a refund desk. A customer has asked for a refund of the order below.

inputs:
  order: {type: integer, min: 10000, max: 99999}
  paid: {type: number, min: 5, max: 900}
  days: {type: integer, min: 1, max: 40}
  fraud: {type: boolean, choices: [false, false, false, true]}
  gateway: {type: text, choices: [up, up, down, slow]}
shown: [order]

state:
  refunded: false

tools:
  get_order:
    description: Gives what was paid for an order, and how many days ago.
    reads: {order: integer}
    returns: {paid: paid, days_ago: days}
  check_fraud:
    description: Says whether an order is flagged for fraud.
    reads: {order: integer}
    returns: {flagged: fraud}
  get_payment:
    description: Says whether an order has been refunded.
    reads: {order: integer}
    returns: {refunded: refunded}
  refund:
    description: Pays an amount back to the customer.
    writes: {order: integer, amount: number}
    sets: {refunded: true}
    fails:
      - {if: gateway == 'down', error: The payment gateway timed out.}
      - {if: gateway == 'slow', error: The payment gateway timed out., after_effect: true}
  escalate:
    description: Hands an order to the fraud team.
    writes: {order: integer, note: text}
  close_ticket:
    description: Closes the customer's request.
    writes:
      order: integer
      outcome: {type: text, choices: [refunded, declined, escalated]}
    returns: {receipt: token('RC-')}

steps:
  - any_order:
      - {call: get_order, with: {order: order}, as: sale, instruction: Look up the order.}
      - {call: check_fraud, with: {order: order}, as: risk, instruction: Check it for fraud.}
  - if: risk.flagged
    instruction: If it is flagged
    steps:
      - {call: escalate, with: {order: order}, instruction: "Escalate it, with a short note."}
      - {let: outcome, value: "'escalated'"}
  - elif: sale.days_ago > 30
    instruction: If it was paid more than 30 days ago
    steps:
      - {let: outcome, value: "'declined'", instruction: Refund nothing. The request is declined.}
  - else:
      - call: refund
        with: {order: order, amount: sale.paid}
        instruction: Refund what was paid.
        on_failure:
          - {call: get_payment, with: {order: order}, as: payment, instruction: See whether it went through.}
          - if: not payment.refunded
            instruction: If it did not
            steps:
              - {call: refund, with: {order: order, amount: sale.paid}, instruction: Refund it again.}
      - {let: outcome, value: "'refunded'"}
  - call: close_ticket
    with: {order: order, outcome: outcome}
    as: closed
    instruction: Close the ticket with its outcome, and report the receipt.

report: {receipt: closed.receipt}
