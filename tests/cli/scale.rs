//! Waits over very many executions, and on a machine that is slow.

use std::time::Duration;
use std::{fs, thread};

use agentctl_benches::{Launcher, Recorder};
use agentctl_journal::ExecutionId;
use agentctl_journal::internal::{OwnerLock, now};

use crate::support::tracer::{Fate, Kind};
use crate::support::{AGENTCTL, Sandbox, column, wait_until};

/// A parent, and the locks of its running children, whose owner is this process.
fn family(sandbox: &Sandbox, children: usize) -> (String, Vec<OwnerLock>) {
    let journal = sandbox.journal();
    journal.create().unwrap();
    let recorded = Recorder::write(&journal, now(), |record| {
        let parent = record.launch(Launcher::Unknown)?;
        let mut launch = || -> agentctl_benches::Result<_> {
            Ok(journal.side_files().lock_owner(record.launch(Launcher::Parent(parent))?)?.unwrap())
        };
        Ok((parent.to_string(), (0..children).map(|_| launch()).collect::<Result<_, _>>()?))
    });
    recorded.unwrap()
}

fn finish(sandbox: &Sandbox, owners: impl IntoIterator<Item = OwnerLock>) -> Vec<ExecutionId> {
    let owners = Vec::from_iter(owners);
    let ended = Recorder::write(&sandbox.journal(), now(), |record| {
        owners.iter().map(|owner| Ok(record.finish(owner.id())?.id)).collect()
    });
    owners.into_iter().for_each(OwnerLock::release);
    ended.unwrap()
}

#[test]
fn a_wait_for_300_executions_takes_no_thread_or_descriptor_for_each() {
    let sandbox = Sandbox::new();
    let (parent, mut owners) = family(&sandbox, 300);
    let wait = |words: &str| {
        let script = format!(r#"ulimit -n 256 && exec "$0" {words}"#);
        let mut waiter = sandbox.program("sh", ["-c", &script, AGENTCTL]).spawn();
        let pid = waiter.pid();
        let count = |what| fs::read_dir(format!("/proc/{pid}/{what}")).unwrap().count();
        // The main thread sleeps on a futex only between two looks at the work.
        let is_asleep = || {
            fs::read_to_string(format!("/proc/{pid}/syscall"))
                .is_ok_and(|call| call.starts_with(&format!("{} ", nix::libc::SYS_futex)))
        };
        wait_until("it waits", || waiter.has_ended() || count("task") > 2 && is_asleep());
        assert!(!waiter.has_ended(), "{:?}", waiter.finish());
        assert!(count("task") < 50 && count("fd") < 50, "{} {}", count("task"), count("fd"));
        waiter
    };
    let any = "await-any --label-prefix review --output brief";

    // The youngest are the ones on whose locks no thread is blocked.
    let waiter = wait(any);
    let ended = finish(&sandbox, owners.pop());
    assert!(waiter.finish().success().text().contains(&ended[0].to_string()));

    let waiter = wait(any);
    let lost = owners.pop().unwrap().id();
    assert!(waiter.finish().exits(13).text().contains(&lost.to_string()));

    let waiter = wait(&format!("await --children --execution {parent} --max-bytes 100000000"));
    finish(&sandbox, owners);
    waiter.finish().success();
    assert_eq!(sandbox.ok(["children", "--execution", &parent])["count"], 0);
}

#[test]
fn a_waiter_finishes_a_check_that_takes_too_long_for_a_query() {
    let sandbox = Sandbox::new();
    let (parent, owners) = family(&sandbox, 1);
    let lost = owners.into_iter().next().unwrap().id();
    let lock = sandbox.journal().side_files().owner_lock(lost);
    let slowed = |words: &[&str]| {
        let mut pause = Some(Duration::from_millis(1600));
        sandbox.agentctl([words, &["--execution", &parent]].concat()).trace(|call| {
            if call.kind == Kind::Lock && call.file.as_ref() == Some(&lock) {
                thread::sleep(pause.take().unwrap_or_default());
            }
            Fate::Proceed
        })
    };
    slowed(&["children"]).error(9, "children_query_incomplete");
    let collected = slowed(&["await", "--children"]).error(11, "children_failed");
    assert_eq!(column(&collected["details"]["executions"], "id"), [lost.to_string()]);
}
