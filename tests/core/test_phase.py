"""Where a token is, and what timers make of that."""

import pytest
from msgspec.structs import replace

from wakeful import Process
from wakeful.core.data import operations as op
from wakeful.core.data.tokens import ROOT, Looping, Token
from wakeful.expressions import Expression
from wakeful.formats import read_source
from wakeful.model import Loop

Phase = op.Phase


@pytest.mark.parametrize(
    ("todo", "phase"),
    [
        ([op.Begin(), op.SetDefaults()], Phase.STARTING),
        ([op.Execute(), op.MapInputs()], Phase.ENTERING),
        ([op.BeginLoop(), op.Subscribe(0)], Phase.ENTERING),
        ([op.AwaitTasks(), op.CreateTask(0)], Phase.INSIDE),
        ([op.Leave(), op.MapReply({})], Phase.COMPLETING),
        ([op.Take(0), op.MapOutputs()], Phase.LEAVING),
        ([op.Enter("next")], Phase.IN_TRANSITION),
        ([op.Complete(), op.DropEndedTokens()], Phase.ENDING),
    ],
)
def test_what_a_token_has_yet_to_do_gives_its_phase(todo, phase):
    assert Token(1, ROOT, "a", todo=todo).phase is phase


def test_a_token_with_children_or_a_loop_is_inside_once_its_work_has_begun():
    assert Token(1, ROOT, "a", children=[2]).phase is Phase.INSIDE
    assert Token(1, ROOT, "a", loop=Looping(3)).phase is Phase.INSIDE
    assert Token(1, ROOT, "a", children=[2], todo=[op.Execute()]).phase is Phase.ENTERING


def test_an_operation_cannot_omit_its_phase():
    with pytest.raises(TypeError, match="must declare its phase"):

        class Forgetful(op._Operation, tag="forgetful"):
            pass


WITH_DEADLINE = """
<process-definition name="p">
  <start-state name="start">
    <transition to="a"><create-timer name="deadline" duedate="1 hour" transition="late"/></transition>
  </start-state>
  <state name="a"><transition to="done"/><transition name="late" to="late"/></state>
  <state name="done"/><state name="late"/>
</process-definition>
"""


def test_a_timer_takes_a_token_out_of_a_loop_that_has_failed_to_begin(harness):
    """No reader puts such a timer on a loop yet, so the model is made by hand."""
    (reading,) = read_source(WITH_DEADLINE)
    loop = Loop(collection=Expression("#{absent}"))
    nodes = tuple(replace(node, loop=loop) if node.id == "a" else node for node in reading.model.nodes)
    process = Process("p")
    process.build = lambda name_of: replace(reading.model, nodes=nodes)
    harness.engine.deploy(process)
    run = harness.start("p")
    assert run.status == "suspended"
    harness.skip(hours=1)
    assert (run.status, run.waiting_at) == ("active", ["late"])
