"""The code behind a jPDL process: `wakeful run loan.jpdl.xml --app loan.py --var customer=ann --var amount=900`."""

from wakeful import Registry, StateProxy

registry = Registry()


@registry.handler("com.acme.CreditCheck")
class CreditCheck(StateProxy):
    def on_perform_call(self, ctx):
        ctx.call("credit.score", {"customer": ctx.variables["customer"]})

    def on_handle_results(self, ctx, result):
        ctx.variables["score"] = result
        return "approve" if result >= 600 else "review"

    def on_handle_exception(self, ctx, error):
        ctx.variables["problem"] = error.message
        return "review"


@registry.service("credit.score", timeout=30)
async def score(call):
    return 720


@registry.service("Bank.Transfer")
def transfer(call):
    # A real bank gets this key, so that a repeated try pays once.
    return {"transfer": call.idempotency_key}
