"""Each kind of node and of operation is declared in one file and carried out by one table, and these must agree."""

from typing import get_args

from wakeful.core import advance
from wakeful.core.data import operations
from wakeful.core.nodes import dispatch
from wakeful.core.repair.migration.plan import kind_of
from wakeful.model import Node, behaviours
from wakeful.model.actions import Part


def tagged(module):
    classes = (each for each in vars(module).values() if isinstance(each, type) and each.__module__ == module.__name__)
    return {each for each in classes if hasattr(each, "__struct_config__") and each.__struct_config__.tag}


def test_each_kind_of_node_can_be_stored_and_run():
    assert tagged(behaviours) == set(get_args(behaviours.Behaviour))
    # No token is ever at a group.
    assert tagged(behaviours) - {behaviours.Group} == set(dispatch._BEHAVIOURS)


def test_each_operation_can_be_stored_and_done():
    assert tagged(operations) == set(get_args(operations.Operation)) == set(advance._OPERATIONS)


def test_migration_needs_no_word_for_a_new_kind_of_node():
    class Ping(Part, frozen=True, tag="ping"):
        pass

    assert kind_of(Node("a", Ping())) == "a node of the kind 'ping'"
