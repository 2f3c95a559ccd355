from support import jpdl, on, state, to


def fork(*targets):
    return f'<fork name="a">{"".join(to(target) for target in targets)}</fork>'


def join(name, target, inside=""):
    return f'<join name="{name}">{inside}{to(target)}</join>'


def test_a_join_is_entered_by_each_branch_and_left_once(start, heard):
    events = on("node-enter", "Hear") + on("node-leave", "Hear")
    start(jpdl(f'<fork name="a">{to("j", "one")}{to("j", "two")}</fork>' + join("j", "end", events)))
    assert heard == ["node-enter j", "node-enter j", "node-leave j"]


def test_of_two_joins_the_one_reached_last_goes_on(start):
    run = start(
        jpdl(fork("x", "y") + state("x", "j") + state("y", "k") + join("j", "z") + join("k", "end") + state("z"))
    )
    run.signal("y")
    run.signal("x")
    assert run.waiting_at == ["z"]


def test_a_branch_that_ends_last_ends_the_instance_without_leaving_the_join(start):
    run = start(jpdl(fork("j", "x") + state("x") + join("j", "z") + state("z")))
    run.signal("x")
    assert (run.status, "z" in run.path) == ("completed", False)


def test_branches_share_variables_unless_a_handler_makes_one_local(start, bind):
    def mark(ctx):
        ctx.variables["shared"] = [*ctx.variables.get("shared", []), ctx.variables.get("own")]
        ctx.locals["own"] = ctx.element

    bind(Mark=mark)
    branches = "".join(state(name, "j", on("node-enter", "Mark") + on("node-leave", "Mark")) for name in "xy")
    run = start(jpdl(fork("x", "y") + branches + join("j", "end")))
    run.signal("x")
    run.signal("y")
    assert run.variables == {"shared": [None, None, "x", "y"]}


def test_a_join_that_no_fork_leads_to_parks_its_token(start):
    run = start(jpdl(join("a", "end")))
    assert "without coming from a fork" in run.instance.incidents[0].cause


def test_a_task_left_behind_in_one_branch_times_only_that_branch(start, harness):
    task = '<task><timer duedate="1 hour" transition="j"/></task>'
    leaving = f'<task-node name="t" signal="unsynchronized">{task}{to("x")}</task-node>'
    run = start(jpdl(fork("y", "t") + leaving + state("x", "j") + state("y", "j") + join("j", "end")))
    harness.skip(hours=1)
    assert run.waiting_at == ["y"]
