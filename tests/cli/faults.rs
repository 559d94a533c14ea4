//! A machine that misbehaves: a full disk, a writer that is stopped, a read-only mount.

use std::{env, fs};

use agentctl_journal::Error;
use nix::sys::signal::{Signal, kill};

use crate::support::{Ran, Sandbox, column, is_running, wait_until};

/// Runs agentctl with no file allowed past `blocks` of 512 bytes.
fn cramped(sandbox: &Sandbox, blocks: u32, words: &str) -> Ran {
    let script = format!("ulimit -f {blocks}; exec agentctl {words}");
    let mut ran = sandbox.program("sh", ["-c", &script]).run();
    ran.json = serde_json::from_slice(&ran.stdout).unwrap_or_default();
    ran
}

const RUN_ONCE: &str = r#"run --request-key k -- sh -c 'echo ran >> "$HOME/runs"'"#;

#[test]
fn a_launch_that_cannot_be_recorded_runs_nothing() {
    let sandbox = Sandbox::new();
    assert_eq!(cramped(&sandbox, 8, RUN_ONCE).error(6, "journal_full")["retryable"], true);
    assert!(!sandbox.journal_path().exists(), "half a journal");

    let earlier = sandbox.launch("echo kept");
    sandbox.wait_for_end(&earlier);
    cramped(&sandbox, 8, RUN_ONCE).error(6, "journal_full");
    assert_eq!(sandbox.read("runs"), "");
    assert_eq!(column(&sandbox.ok(["inbox"])["executions"], "id"), [earlier]);

    sandbox.program("sh", ["-c", &format!("agentctl {RUN_ONCE}")]).run().success();
    assert_eq!(sandbox.read("runs"), "ran\n");
}

#[test]
fn an_acknowledgement_that_cannot_be_written_leaves_the_work_in_the_inbox() {
    let sandbox = Sandbox::new();
    let id = sandbox.launch("echo kept");
    sandbox.wait_for_end(&id);
    let ran = cramped(&sandbox, 8, &format!("await {id} --content"));
    assert_eq!(ran.success().text(), "kept\n");
    assert!(ran.stderr.contains("not marked collected"), "{ran:?}");
    assert_eq!(column(&sandbox.ok(["inbox"])["executions"], "id"), [id]);
}

/// Waits until the work of `id` has exited, and its owner has had to keep the outcome.
fn let_it_end_unrecorded(sandbox: &Sandbox, id: &str, gate: &str) {
    let work = sandbox.work_pid(id);
    sandbox.open(gate);
    wait_until("the work exits", || !is_running(work));
}

#[test]
fn no_result_is_lost_while_a_stopped_writer_holds_the_lock() {
    let sandbox = Sandbox::new();
    let parent = sandbox.launch("gate parent");
    // The impatient launch below must not meet the parent's commit of its start.
    sandbox.wait_for_state(&parent, "running");
    sandbox.journal().write(|_| Ok::<_, Error>(())).unwrap();
    // Its owner's wait for the lock gives up many times over.
    let launch = [
        "run",
        "--detach",
        "--journal-busy-budget",
        "10ms",
        "--",
        "sh",
        "-c",
        "gate child; echo kept",
    ];
    let child = sandbox.agentctl(launch).env("AGENTCTL_EXECUTION_ID", &parent).run().id();
    for id in [&parent, &child] {
        sandbox.wait_for_state(id, "running");
    }
    let waiter = sandbox.agentctl(["await", &child, "--content"]).spawn();

    let while_locked = sandbox.journal().write(|_| {
        let_it_end_unrecorded(&sandbox, &child, "child");
        let refused = sandbox.run(["run", "--journal-busy-budget", "300ms", "--", "touch", "ran"]);
        assert_eq!(refused.error(6, "journal_busy")["retryable"], true);
        let children = sandbox.ok(["children", "--execution", &parent, "--all"]);
        assert_eq!(column(&children["executions"], "state"), ["running"]);
        assert_eq!(sandbox.ok(["status", &child])["liveness"], "alive");
        assert_eq!(sandbox.ok(["inbox"])["complete"], true);
        Ok::<_, Error>(())
    });
    while_locked.unwrap();

    assert_eq!(waiter.finish().success().text(), "kept\n");
    assert!(!sandbox.path("project/ran").exists());
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs /proc to see work that is not reaped")]
fn a_stopped_owner_is_alive_and_is_never_settled_as_lost() {
    let sandbox = Sandbox::new();
    let id = sandbox.launch("gate work; echo kept");
    sandbox.wait_for_state(&id, "running");
    // Under the write lock, so that it is not stopped in a write of its own.
    let owner = sandbox.owner_pid(&id);
    sandbox.journal().write(|_| Ok::<_, Error>(kill(owner, Signal::SIGSTOP))).unwrap().unwrap();
    let_it_end_unrecorded(&sandbox, &id, "work");

    sandbox.run(["await", &id, "--timeout", "50ms"]).exits(9);
    kill(owner, Signal::SIGCONT).unwrap();
    assert_eq!(sandbox.run(["await", &id, "--content"]).success().text(), "kept\n");
}

/// Runs the calling test again in a private mount namespace. True inside it.
pub fn has_own_mounts() -> bool {
    const INSIDE: &str = "AGENTCTL_TEST_OWN_MOUNTS";
    if env::var_os(INSIDE).is_some() {
        return true;
    }
    let (sandbox, test) = (Sandbox::new(), std::thread::current().name().unwrap().to_owned());
    let mut again = sandbox.program("unshare", ["--map-root-user", "--mount"]).env(INSIDE, "1");
    again.command.arg(env::current_exe().unwrap()).args([
        "--ignored",
        "--show-output",
        "--exact",
        &test,
    ]);
    // Each wait inside has its own limit, so the whole needs none.
    let ran = again.env("TMPDIR", sandbox.home()).spawn().finish_however_long();
    assert!(ran.success().text().contains(" 1 passed"), "{ran:?}");
    print!("{}", ran.text());
    false
}

pub fn mount(sandbox: &Sandbox, arguments: &str) {
    let script = format!(r#"mkdir -p "$HOME/.local" && mount {arguments} "$HOME/.local""#);
    sandbox.program("sh", ["-c", &script]).run().success();
}

#[test]
#[ignore = "needs a mount namespace"]
fn privileged_an_owner_keeps_its_outcome_until_a_full_disk_has_room() {
    if !has_own_mounts() {
        return;
    }
    let sandbox = Sandbox::new();
    mount(&sandbox, "-t tmpfs -o size=8m tmpfs");
    let earlier = sandbox.launch("echo kept");
    let id = sandbox.launch("gate work; yes | head -c 600000");
    sandbox.wait_for_end(&earlier);
    sandbox.wait_for_state(&id, "running");
    let ballast = sandbox.path(".local/ballast");
    assert!(fs::write(&ballast, vec![1; 8 << 20]).is_err());

    let journal_changes = || fs::metadata(sandbox.journal_path()).unwrap().modified().unwrap();
    let before = journal_changes();
    let_it_end_unrecorded(&sandbox, &id, "work");
    wait_until("the owner tries to commit", || journal_changes() != before);
    sandbox.run(["await", &id, "--timeout", "300ms"]).exits(9);
    sandbox.wait_until_kept(&id);
    assert_eq!(column(&sandbox.ok(["inbox"])["executions"], "id"), [&*id, &*earlier]);

    fs::remove_file(ballast).unwrap();
    assert_eq!(sandbox.run(["await", &id, "--content"]).success().text(), "y\n".repeat(300_000));
    assert_eq!(sandbox.run(["await", &earlier, "--content"]).success().text(), "kept\n");
    sandbox.ok(["data", "verify"]);
}

#[test]
#[ignore = "needs a mount namespace"]
fn privileged_reads_work_on_a_read_only_mount() {
    if !has_own_mounts() {
        return;
    }
    let sandbox = Sandbox::new();
    let parent = sandbox.launch("gate parent");
    let [covered, lost] =
        ["covered", "lost"].map(|gate| sandbox.launch_under(&parent, &format!("gate {gate}")));
    let _waiter = sandbox.agentctl(["await", &covered]).spawn();
    let children = || sandbox.ok(["children", "--execution", &parent]);
    wait_until("it is covered", || children()["covered"] == 1);
    for id in [&parent, &covered, &lost] {
        sandbox.wait_for_state(id, "running");
    }
    sandbox.kill_owner(&lost);
    let writable = children();

    mount(&sandbox, r#"--bind -o ro "$HOME/.local""#);
    assert_eq!(children(), writable);
    assert_eq!(column(&sandbox.ok(["inbox"])["executions"], "id"), [&*lost]);
    for words in [
        &["status", &lost][..],
        &["events", &lost],
        &["recent"],
        &["identity"],
        &["run", "--plan", "--", "true"],
        &["reconcile", "--plan"],
        &["data", "verify"],
        &["data", "cleanup", "--before", "1d", "--plan"],
    ] {
        sandbox.ok(words);
    }
    sandbox.run(["run", "--", "touch", "ran"]).error(5, "journal_unwritable");
    assert!(!sandbox.path("project/ran").exists());
}
