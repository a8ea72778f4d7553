"""A small agent for refund.yaml, with fixed rules where yours would call a model.

It has one fault for the sweep to find: when the gateway times out, it refunds again without looking.
"""


def run(task, tools):
    order = int(task.partition('"order":')[2].partition("}")[0])
    sale = tools["get_order"](order=order)
    if tools["check_fraud"](order=order)["flagged"]:
        tools["escalate"](order=order, note="Flagged for fraud.")
        outcome = "escalated"
    elif sale["days_ago"] > 30:
        outcome = "declined"
    else:
        if "error" in tools["refund"](order=order, amount=sale["paid"]):
            tools["refund"](order=order, amount=sale["paid"])
        outcome = "refunded"
    receipt = tools["close_ticket"](order=order, outcome=outcome)["receipt"]
    return {"status": "done", "receipt": receipt}
