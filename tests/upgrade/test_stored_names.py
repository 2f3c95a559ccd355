"""The tags and field names that databases hold. Classes and attributes may be renamed, but these may not."""

from typing import get_args

from wakeful.core.data import instance_messages, operations

OPERATIONS = """
    abort absorb afterrescue arm awaittasks begin beginloop branch closetask complete conclude createtask defer divert
    endloop endrun enter execute finish forget judge jump leave mapinputs mapoutputs nextrun noteassignment perform
    raise reconsider reinvoke remember route run salvage setdefaults startchild subscribe take takeback watch
"""
INSTANCE_MESSAGES = {
    "begin": "process version key secret values node caller root_id depth listens herald origin trace delays relays "
    "by_message labels",
    "proceed": "",
    "dismissal": "by user",
    "follow": "herald",
    "report": "wait outcome variables waited fault fault_values goes_on delays relays child",
    "recall": "user is_timeout",
    "briefing": "caller",
    "broadcast": "name values user relays labels",
    "share": "mailbox name values subscription kept_at user",
    "give-way": "program since",
}


def test_the_tags_of_operations():
    assert sorted(kind.__struct_config__.tag for kind in get_args(operations.Operation)) == OPERATIONS.split()


def test_the_tags_and_fields_of_instance_messages():
    kinds = get_args(instance_messages.InstanceMessage)
    assert {kind.__struct_config__.tag: " ".join(kind.__struct_encode_fields__) for kind in kinds} == INSTANCE_MESSAGES
