//! Work lends its slot only while it waits, and only to what it waits for.

use agentctl_guard::{ExecutionId, Wait};
use serde_json::json;

use super::{delegate, launch, named, run};
use crate::support::{McpClient, PATIENCE, Sandbox, wait_until};

const ONE: &str = "--pool p --max-parallel 1";

fn launch_under(sandbox: &Sandbox, parent: &str, flags: &str, script: &str) -> String {
    let launch = run(sandbox, &format!("--detach {flags}"), script);
    launch.env("AGENTCTL_EXECUTION_ID", parent).run().id()
}

/// Whether the queue passes over `id`. A launch into the pool hands out every slot that can be had
/// before it returns, so no time has to pass.
#[track_caller]
fn stays_queued(sandbox: &Sandbox, id: &str) -> bool {
    launch(sandbox, "--pool p", "true");
    sandbox.ok(["status", id])["queue"].is_object()
}

#[test]
fn work_that_detaches_a_child_and_works_on_keeps_its_slot() {
    let sandbox = Sandbox::new();
    sandbox.script(
        "job",
        &format!(
            r#"echo "begin $1" >> "$HOME/order"
            [ $1 = 6 ] || agentctl run --detach {ONE} --name job$(($1 + 1)) -- job $(($1 + 1))
            gate go; echo "end $1" >> "$HOME/order""#
        ),
    );
    launch(&sandbox, ONE, "job 1");
    assert!(stays_queued(&sandbox, &named(&sandbox, "job2")));
    sandbox.open("go");
    sandbox.ok(["await", &named(&sandbox, "job6")]);
    let one_by_one: String = (1..=6).map(|n| format!("begin {n}\nend {n}\n")).collect();
    assert_eq!(sandbox.read("order"), one_by_one);
}

#[test]
fn every_kind_of_wait_lends_to_unrelated_work_and_to_nothing_else() {
    for wait in [
        "await WANTED",
        "await WANTED DONE",
        "await --label wanted",
        "await-any --execution WANTED",
        "logs WANTED --follow",
    ] {
        let sandbox = Sandbox::new();
        let done = launch(&sandbox, "", "true");
        let holder = launch(&sandbox, ONE, r#"gate go; agentctl $(cat "$HOME/wait") && gate end"#);
        let older = launch(&sandbox, ONE, "true");
        let child = launch_under(&sandbox, &holder, ONE, "true");
        let wanted = launch(&sandbox, "--pool p --label wanted", "true");
        sandbox.write("wait", wait.replace("WANTED", &wanted).replace("DONE", &done));
        sandbox.open("go");

        sandbox.wait_for_end(&wanted);
        assert!(stays_queued(&sandbox, &older) && stays_queued(&sandbox, &child), "{wait}");
        sandbox.open("end");
        sandbox.ok(["await", &holder, &older, &child]);
    }
}

#[test]
fn a_wait_through_mcp_or_the_library_lends_too() {
    let sandbox = Sandbox::new();
    let holder = launch(&sandbox, ONE, "gate never");
    let [first, second] =
        ["first", "second"].map(|it| launch(&sandbox, ONE, &format!("echo {it}")));

    let server = sandbox.agentctl(["mcp"]).env("AGENTCTL_EXECUTION_ID", &holder);
    let answer = McpClient::connect(server, "any").ok("await", json!({"ids": [second]}));
    assert!(answer.contains("\nsecond\n"), "{answer}");
    assert!(stays_queued(&sandbox, &first));

    let wait = Wait::new(&sandbox.journal()).on_behalf_of(holder.parse::<ExecutionId>().unwrap());
    drop(wait.timeout(PATIENCE).collect(first.parse().unwrap()).unwrap());
}

#[test]
fn a_loan_passes_through_work_outside_the_pool_and_through_a_held_turn() {
    let sandbox = Sandbox::new();
    sandbox.claude(
        "agentctl run --detach --pool p -- echo bottom > /dev/null; echo Later.",
        Sandbox::OBEY_THE_REMINDER,
    );
    let script = "agentctl run --content -- agentctl delegate --harness claude --content Go.";
    let answer = run(&sandbox, &format!("{ONE} --content"), script).run().success().text();
    assert!(answer.contains("bottom"), "{answer}");
}

#[test]
fn a_wait_for_the_first_of_several_lends_only_until_one_has_ended() {
    let sandbox = Sandbox::new();
    let holder = launch(&sandbox, ONE, "gate never");
    let [first, second] = ["gate first", "true"].map(|script| launch(&sandbox, ONE, script));
    let any = sandbox.agentctl(["await-any", "--execution", &first, "--execution", &second]);
    let any = any.env("AGENTCTL_EXECUTION_ID", &holder).spawn();
    sandbox.wait_for_state(&first, "running");
    // However slow the waiter is to notice, its wait is over.
    any.signal(nix::sys::signal::SIGSTOP);
    let owner_exit = sandbox.owner_exit(&first);
    sandbox.open("first");
    owner_exit();
    assert!(stays_queued(&sandbox, &second));
}

#[test]
fn nothing_more_starts_in_a_slot_whose_lender_has_stopped_waiting() {
    let sandbox = Sandbox::new();
    let top = launch(&sandbox, ONE, "gate top");
    let middle =
        launch_under(&sandbox, &top, ONE, "gate go; agentctl run --pool p --name low -- true");
    let wait = sandbox.agentctl(["await", &middle]).env("AGENTCTL_EXECUTION_ID", &top).spawn();
    sandbox.wait_for_state(&middle, "running");
    drop(wait);

    sandbox.open("go");
    let low = named(&sandbox, "low");
    wait_until("it waits", || !sandbox.journal().side_files().live_waiters(|_| true).is_empty());
    assert!(stays_queued(&sandbox, &low));
    sandbox.open("top");
    sandbox.ok(["await", &middle]);
}

#[test]
fn a_wait_that_a_failed_attempt_left_behind_lends_nothing() {
    let sandbox = Sandbox::new();
    let script = r#"[ -e "$HOME/tried" ] && { touch "$HOME/again"; exec gate never; }
        touch "$HOME/tried"
        agentctl run --detach --name outside -- sh -c 'gate go; agentctl run --pool p --name low -- true'
        agentctl await --children > /dev/null 2>&1 &
        gate fail; exit 1"#;
    launch(&sandbox, &format!("{ONE} --retries 1 --retry-delay 0"), script);
    let waiters = || sandbox.journal().side_files().live_waiters(|_| true).len();
    wait_until("it waits", || waiters() == 1);
    sandbox.open("fail");
    wait_until("the second attempt begins", || sandbox.path("again").exists());
    sandbox.open("go");
    let low = named(&sandbox, "low");
    wait_until("its child waits", || waiters() == 1);
    assert!(stays_queued(&sandbox, &low));
}

#[test]
fn a_held_turn_that_is_due_starts_beside_its_own_hung_child() {
    for hold in ["1s", "0s"] {
        let sandbox = Sandbox::new();
        sandbox.hold_for(hold);
        sandbox.claude(
            r#"agentctl run --detach --pool p --name hung -- gate never > /dev/null
            gate end; echo Later."#,
            r#"gate cancel; agentctl cancel name:hung > /dev/null; echo Cancelled."#,
        );
        let parent = delegate(&sandbox, ONE);
        let child = named(&sandbox, "hung");
        let stranger = launch(&sandbox, ONE, "true");
        // The child has its slot before the turn is due, however loaded the machine is.
        let wait = sandbox.agentctl(["logs", &child, "--follow"]);
        let wait = wait.env("AGENTCTL_EXECUTION_ID", &parent).spawn();
        sandbox.wait_for_state(&child, "running");
        drop(wait);
        sandbox.open("end");

        wait_until("the turn starts", || sandbox.turns().len() == 2);
        assert!(stays_queued(&sandbox, &stranger), "{hold}");
        sandbox.open("cancel");
        let last = sandbox.ok(["await", &parent, "--follow"]);
        assert_eq!(last["outcome"]["content"]["text"], "Cancelled.");
        sandbox.ok(["await", &stranger]);
    }
}

#[test]
fn a_wide_tree_with_waits_between_siblings_finishes_within_its_limit() {
    let sandbox = Sandbox::new();
    // A job is at work while it has a seat, and gives the seat up only to wait.
    sandbox.script(
        "job",
        r#"work() {
            for seat in 1 2; do
                mkdir "$HOME/seat.$seat" 2>/dev/null && { sleep 0.05; rmdir "$HOME/seat.$seat"; return; }
            done
            echo >> "$HOME/too-many"
        }
        work
        [ -z "$2" ] || agentctl await $2 > /dev/null || exit
        if [ $1 -gt 1 ]; then
            last=$(agentctl id generate exec --output text)
            agentctl run --detach --pool p --execution-id $last -- job $(($1 - 1)) > /dev/null
            agentctl run --detach --pool p -- job $(($1 - 1)) $last > /dev/null
            work
            agentctl await --children > /dev/null || exit
        fi
        work; echo >> "$HOME/done""#,
    );
    let roots = [(); 3].map(|()| launch(&sandbox, "--pool p --max-parallel 2", "job 3"));
    sandbox.ok(["await", &roots[0], &roots[1], &roots[2]]);
    assert_eq!((sandbox.read("done").len(), sandbox.read("too-many").len()), (21, 0));
}
