//! What a whole process costs, counted in syncs, reads and bytes rather than timed.

use std::fs;
use std::time::SystemTime;

use agentctl_benches::{Launcher, Recorder, session_id};
use nix::unistd::Pid;
use serde_json::json;

use crate::support::tracer::{Fate, Kind, OWNER};
use crate::support::{AGENTCTL, Call, Running, Sandbox, wait_until};

/// After a writer that exited without closing the journal, as each does.
const SYNCS_TO_OPEN: usize = 2;
/// redb's two phases, and the header that publishes them.
const SYNCS_TO_COMMIT: usize = 3;

/// How many commits the syncs of a command amount to. All must come from one process, which opens
/// the journal once. Rounding down forgives the sync that follows a growth of the file.
fn commits(command: Call, writer: usize) -> usize {
    let mut syncs: usize = 0;
    let ran = command.trace(|call| {
        if call.kind == Kind::Sync {
            assert_eq!(call.process, writer);
            syncs += 1;
        }
        Fate::Proceed
    });
    ran.success();
    assert!(syncs == 0 || syncs >= SYNCS_TO_OPEN + SYNCS_TO_COMMIT, "{syncs} syncs");
    syncs.saturating_sub(SYNCS_TO_OPEN) / SYNCS_TO_COMMIT
}

/// One of the kernel's counts for a command, which it adds to those of the shell that reaps it.
fn io_count(sandbox: &Sandbox, name: &str, words: &str, stdin: &str) -> usize {
    let script = format!(r#""$0" {words} >/dev/null && grep ^{name} /proc/$$/io"#);
    let counted =
        sandbox.program("sh", ["-c", &script, AGENTCTL]).stdin(stdin).run().success().text();
    counted.split_whitespace().last().unwrap().parse().unwrap()
}

fn proc_figure(pid: Pid, file: &str, name: &str) -> u64 {
    let text = fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap();
    text.split_whitespace().skip_while(|&word| word != name).nth(1).unwrap().parse().unwrap()
}

/// Returns a running parent, and its children, which have ended.
fn family(sandbox: &Sandbox, children: usize) -> (String, Vec<String>) {
    let journal = sandbox.journal();
    journal.create().unwrap();
    let family = Recorder::write(&journal, SystemTime::now().into(), |record| {
        let parent = record.launch(Launcher::Unknown)?;
        let children = (0..children).map(|_| {
            let child = record.launch(Launcher::Parent(parent))?;
            record.finish(child).map(|ended| ended.id.to_string())
        });
        Ok((parent.to_string(), children.collect::<Result<_, _>>()?))
    });
    family.unwrap()
}

#[test]
fn collecting_is_one_transaction_however_much_is_collected_and_none_if_it_was() {
    let sandbox = Sandbox::new();
    let (parent, children) = family(&sandbox, 8);
    sandbox.ok(["result", &children[0]]);

    assert_eq!(commits(sandbox.agentctl(["await", &children[1]]), 0), 1);
    let rest = sandbox.agentctl(["await", "--children", "--execution", &parent]);
    assert_eq!(commits(rest, 0), 1);
    assert_eq!(sandbox.ok(["children", "--execution", &parent])["count"], 0);
    assert_eq!(commits(sandbox.agentctl(["await", &children[1]]), 0), 0);
}

#[test]
fn a_launch_costs_only_its_owners_commits() {
    let sandbox = Sandbox::new();
    sandbox.ok(["result", &family(&sandbox, 1).1[0]]);

    let commits = commits(sandbox.agentctl(["run", "--detach", "--", "true"]), OWNER);
    // Admission and exit. The start has a transaction of its own only if the work is slow to end.
    assert!(matches!(commits, 2 | 3), "{commits}");
}

#[test]
fn twenty_times_the_history_costs_a_look_only_a_deeper_tree() {
    let sandbox = Sandbox::new();
    let (parent, _) = family(&sandbox, 1);
    let stop = json!({"session_id": session_id(0), "hook_event_name": "Stop"}).to_string();
    let looks = [
        "inbox".to_owned(),
        "recent --limit 2".into(),
        format!("status {parent}"),
        format!("children --execution {parent}"),
        "hook stop --provider claude".into(),
    ];
    let read_calls_after = |histories: std::ops::Range<usize>| {
        Recorder::write(&sandbox.journal(), SystemTime::now().into(), |record| {
            histories.into_iter().try_for_each(|n| record.history(Launcher::Session(n), true))
        })
        .unwrap();
        looks.each_ref().map(|look| io_count(&sandbox, "syscr", look, &stop))
    };

    let (young, old) = (read_calls_after(0..20), read_calls_after(20..400));
    for (look, (young, old)) in looks.iter().zip(young.into_iter().zip(old)) {
        // The executions alone have gained some two hundred pages.
        assert!(old <= young + 30, "{look} made {young} read calls, and then {old}");
    }
}

#[test]
fn a_wide_scope_costs_the_hook_less_than_a_read_call_for_each_member() {
    let (sandbox, members) = (Sandbox::new(), 600);
    sandbox.journal().create().unwrap();
    Recorder::write(&sandbox.journal(), SystemTime::now().into(), |record| {
        (0..members)
            .try_for_each(|_| record.launch(Launcher::Session(0)).and_then(|id| record.collect(id)))
    })
    .unwrap();
    let stop = json!({"session_id": session_id(0), "hook_event_name": "Stop"}).to_string();
    let calls = io_count(&sandbox, "syscr", "hook stop --provider claude", &stop);
    assert!((members / 5..members).contains(&calls), "{calls} read calls");
}

#[test]
fn the_stop_hook_checks_a_finished_session_once() {
    // More records than the cache holds, so a second check would have to read them again.
    let (sandbox, members) = (Sandbox::new(), 3_000);
    sandbox.journal().create().unwrap();
    Recorder::write(&sandbox.journal(), SystemTime::now().into(), |record| {
        (0..members)
            .try_for_each(|_| record.launch(Launcher::Session(0)).and_then(|id| record.collect(id)))
    })
    .unwrap();
    let children = format!("children --provider claude --native-session-id {}", session_id(0));
    let once = io_count(&sandbox, "syscr", &children, "");
    let stop = json!({"session_id": session_id(0), "hook_event_name": "Stop"}).to_string();
    let hook = io_count(&sandbox, "syscr", "hook stop --provider claude", &stop);
    assert!(once > members / 5 && hook < once * 5 / 4, "{hook} read calls, against {once}");
}

#[test]
fn a_commit_to_a_long_file_writes_the_allocators_state_once() {
    let sandbox = Sandbox::new();
    let (_, children) = family(&sandbox, 2);
    sandbox.ok(["result", &children[0]]);
    // As a writer that was killed while it grew the file would leave it. It takes no disk.
    let journal = fs::File::options().write(true).open(sandbox.journal_path()).unwrap();
    journal.set_len(6 << 30).unwrap();

    let written = io_count(&sandbox, "wchar", &format!("result {}", children[1]), "");
    assert!((512 << 10..1 << 20).contains(&written), "{written} bytes");
}

#[test]
fn an_idle_owner_and_its_waiter_hold_little_private_memory() {
    let sandbox = Sandbox::new();
    let id = sandbox.launch("gate end");
    let waiter = sandbox.agentctl(["await", &id]).spawn();
    wait_until("the waiter waits", || {
        !sandbox.journal().side_files().live_waiters(|_| true).is_empty()
    });
    sandbox.wait_for_state(&id, "running");
    // An unoptimised build has larger tables for the loader to fill in, and those are private too.
    let most_kb = if cfg!(debug_assertions) { 2800 } else { 2000 };
    for pid in [sandbox.owner_pid(&id), waiter.pid()] {
        wait_until("it holds little", || proc_figure(pid, "status", "RssAnon:") <= most_kb);
    }
    sandbox.open("end");
    waiter.finish().success();
}

#[test]
fn an_idle_owner_and_its_waiters_read_only_the_header_of_a_quiet_journal() {
    let sandbox = Sandbox::new();
    let (parent, _) = family(&sandbox, 0);
    let id = sandbox.launch_under(&parent, "gate end");
    let waits = [
        &["await", &id][..],
        &["await", "--children", "--execution", &parent],
        &["await-any", "--execution", &id],
    ];
    let waiters = waits.map(|words| sandbox.agentctl(words).spawn());
    sandbox.wait_for_state(&id, "running");
    for pid in waiters.iter().map(Running::pid).chain([sandbox.owner_pid(&id)]) {
        let bytes_read = || proc_figure(pid, "io", "rchar:");
        // A read of the journal takes the header too, and then pages.
        let (mut before, mut headers) = (bytes_read(), 0);
        wait_until("it has read two headers in a row", || {
            let now = bytes_read();
            match now - std::mem::replace(&mut before, now) {
                0 => {}
                336 => headers += 1,
                _ => headers = 0,
            }
            headers == 2
        });
    }
    sandbox.open("end");
    waiters.into_iter().next().unwrap().finish().success();
}

#[test]
fn a_hold_reads_no_more_than_a_waiter_does() {
    let sandbox = Sandbox::new();
    sandbox.claude("agentctl run --detach -- gate never", "exit 1");
    let parent = sandbox.run(["delegate", "--harness", "claude", "--detach", "go"]).id();
    let held = sandbox.wait_for_end(&parent)["superseded_by"].as_str().unwrap().to_owned();
    let waiter = sandbox.agentctl(["await", &held]).spawn();
    let pids = [sandbox.owner_pid(&held), waiter.pid()];
    let bytes_read = || pids.map(|pid| proc_figure(pid, "io", "rchar:"));

    wait_until("both read about one header for each of the other's", || {
        let before = bytes_read();
        wait_until("the waiter has looked three times", || bytes_read()[1] >= before[1] + 3 * 336);
        let [hold, waiter] = [0, 1].map(|it| bytes_read()[it] - before[it]);
        waiter == 3 * 336 && hold <= 4 * 336
    });
    assert_eq!(sandbox.ok(["status", &held])["state"], "waiting");
}
