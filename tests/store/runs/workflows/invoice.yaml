# stepsweep suite=custom suite.path=examples/workflows/invoice.yaml
name: invoice_reconciliation
description: |
  You work in accounts payable. Check a supplier's invoice against the agreed prices and the goods that
  arrived, and work out what to pay now. All amounts are in euros.

tables:
  agreed_price: {BOLT-M8: 0.35, CABLE-5M: 7.80, FILTER-A2: 12.45, GLOVES-L: 3.15, SEALANT: 9.99}
  vat_percent: {DE: 19, FR: 20, NL: 21, NO: 25}

inputs:
  country: {type: text, choices: [DE, FR, NL, NO]}
  days_since_invoice: {type: integer, min: 1, max: 30}
  freight: {type: number, min: 5, max: 40, decimals: 2}
  lines:
    type: list
    min_length: 1
    max_length: 5
    of:
      type: record
      fields:
        item: {type: text, choices: [BOLT-M8, CABLE-5M, FILTER-A2, GLOVES-L, SEALANT]}
        billed_quantity: {type: integer, min: 10, max: 60}
        missing_on_arrival: {type: integer, choices: [0, 0, 0, 1, 2, 5]}  # a repeated choice is drawn more often
        surcharge_percent: {type: number, choices: [0, 0, 1.5, 2, 4, 7.5]}

steps:
  - name: goods_total
    instruction: Start the total for goods at 0.
    value: 0

  - for: line
    in: lines
    instruction: For each invoice line, in order
    steps:
      - name: quantity
        instruction: Subtract the units missing on arrival from the billed quantity.
        value: line.billed_quantity - line.missing_on_arrival
      - name: unit_price
        instruction: >
          Look up the item's agreed price. If the line's surcharge is 2 percent or less, raise the price by
          that percentage and round to cents. A higher surcharge is refused, and the agreed price stands.
        value: >
          round(agreed_price[line.item] * (1 + line.surcharge_percent / 100), 2)
          if line.surcharge_percent <= 2 else agreed_price[line.item]
      - name: goods_total
        instruction: Add quantity times unit_price to goods_total.
        value: goods_total + quantity * unit_price

  - name: net
    instruction: Add the freight to goods_total, unless goods_total is 500 or more, which makes freight free.
    value: goods_total if goods_total >= 500 else goods_total + freight
  - name: vat
    instruction: Take the country's VAT percentage of net, rounded to cents.
    value: round(net * vat_percent[country] / 100, 2)
  - name: discount
    instruction: Take 2 percent of net, rounded to cents, if the invoice is at most 10 days old. Otherwise it is 0.
    value: round(net * 0.02, 2) if days_since_invoice <= 10 else 0
  - name: payable
    instruction: Add net and vat, and subtract discount.
    value: net + vat - discount
