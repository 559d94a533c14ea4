//! The journal on a real file system that is small, and fills.

use std::fs::{self, File};
use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use agentctl_journal::ExecutionId;
use nix::sys::signal::Signal;

use crate::adopting::{child, with_jobs};
use crate::doctor::diagnose;
use crate::faults::{has_own_mounts, mount};
use crate::kept_outcomes::assert_ended_once;
use crate::support::{Sandbox, column, wait_until};

const BALLAST: &str = ".local/ballast";

/// `None` outside the test's own mount namespace.
fn on_a_disk_of(size: &str) -> Option<Sandbox> {
    let sandbox = has_own_mounts().then(Sandbox::new)?;
    mount(&sandbox, &format!("-t tmpfs -o size={size} tmpfs"));
    Some(sandbox)
}

fn fill(sandbox: &Sandbox) {
    let mut ballast =
        File::options().append(true).create(true).open(sandbox.path(BALLAST)).unwrap();
    while ballast.write_all(&[1; 64 << 10]).is_ok() {}
}

fn free(sandbox: &Sandbox) {
    fs::remove_file(sandbox.path(BALLAST)).unwrap();
}

#[test]
#[ignore = "needs a mount namespace"]
fn privileged_logs_leave_room_for_the_largest_commit() {
    let Some(sandbox) = on_a_disk_of("12m") else { return };
    let ran = sandbox.run(["run", "--", "sh", "-c", "yes | head -c 15000000"]);
    assert!(ran.result()["outcome"]["content"]["bytes"].as_u64() > Some(1_000_000));
    assert!(ran.text().contains("log_unwritten"), "{:?}", ran.warnings());
    sandbox.ok(["run", "--", "true"]);
    sandbox.ok(["data", "verify"]);
}

#[test]
#[ignore = "needs a mount namespace"]
fn privileged_copies_of_a_checkout_leave_room_for_commits() {
    let Some(sandbox) = on_a_disk_of("7m") else { return };
    sandbox.repository();
    sandbox.shell("head -c 4000000 /dev/urandom > draft");
    sandbox
        .claude("echo more | tee -a draft >> notes; df -k ~/.local | awk 'END { print $4 }'", "");
    let done = sandbox.ok(["delegate", "--harness", "claude", "Go."]);
    let free: u64 = done["outcome"]["content"]["text"].as_str().unwrap().parse().unwrap();
    assert!(free >= 7 * 1024 / 2, "{free} KiB were free");
    assert_eq!(done["workspace"]["changed_files"], serde_json::json!(["notes"]));
    assert_eq!(done["workspace"]["not_in_diff"], serde_json::json!(["draft"]));
}

#[test]
#[ignore = "needs a mount namespace"]
fn privileged_a_full_disk_is_named_and_outcomes_outlive_their_owners_on_it() {
    let Some(sandbox) = on_a_disk_of("12m") else { return };
    let ids = [50_000, 600_000, 600_000]
        .map(|n| sandbox.launch(&format!("gate work; yes | head -c {n}")));
    let [small, cut, large] = &ids;
    ids.iter().for_each(|id| _ = sandbox.wait_for_state(id, "running"));
    fill(&sandbox);
    sandbox.open("work");
    ids.iter().for_each(|id| sandbox.wait_until_kept(id));

    assert_eq!(sandbox.ok(["status", large])["uncommitted"]["diagnostic_code"], "journal_full");
    let reasons = &sandbox.ok(["inbox"])["executions"][2]["reasons"];
    assert!(column(reasons, "summary")[0].contains("Free some space"), "{reasons}");
    diagnose(&sandbox).expect("journal.outcomes", "problem", "No space left");
    let error = sandbox.run(["await", large]).error(6, "outcome_uncommitted");
    assert_eq!(error["details"]["cause"], "journal_full");
    sandbox.run(["run", "--", "touch", "ran"]).error(6, "journal_full");
    assert!(!sandbox.path("project/ran").exists());

    // It ends first, because whoever ends gives room back.
    sandbox.terminate_owner(cut);
    sandbox.kill_owner(small);
    free(&sandbox);
    let answer = |id| sandbox.run(["await", id, "--content"]).success().text();
    assert!(answer(small) == "y\n".repeat(25_000) && answer(large) == "y\n".repeat(300_000));
    let ran = sandbox.run(["await", cut]);
    assert_eq!(ran.result()["outcome"]["content"]["truncated"], true);
    assert!(ran.text().contains("the disk had no room"), "{:?}", ran.warnings());
    ids.iter().for_each(|id| assert_ended_once(&sandbox, id));
}

/// What the storm has seen. Each kind must occur, or it has tested less than it claims.
#[derive(Debug, Default)]
struct Tally {
    completed: usize,
    orphaned: usize,
    never_started: usize,
    kept: usize,
    kept_and_killed: usize,
}

#[test]
#[ignore = "needs a mount namespace"]
fn privileged_a_storm_of_kills_full_disks_and_cleanups_loses_no_execution() {
    let Some(sandbox) = on_a_disk_of("32m") else { return };
    sandbox.ok(["run", "--", "true"]);
    let (is_over, mut tally) = (AtomicBool::new(false), Tally::default());
    let cleanups = thread::scope(|scope| {
        let cleaner = scope.spawn(|| {
            let rounds = std::iter::repeat_with(|| clean_up(&sandbox));
            rounds
                .take_while(|_| !is_over.load(Ordering::SeqCst))
                .filter(|&removed| removed)
                .count()
        });
        let waves = scope.spawn(|| (0..20).for_each(|number| wave(&sandbox, number, &mut tally)));
        let waves = waves.join();
        is_over.store(true, Ordering::SeqCst);
        waves.and(cleaner.join()).unwrap()
    });

    println!("{tally:?}, and {cleanups} cleanups that removed work");
    let Tally { completed, orphaned, never_started, kept, kept_and_killed } = tally;
    assert_eq!(completed + orphaned + never_started, 300);
    assert!(![completed, orphaned, never_started, kept, kept_and_killed, cleanups].contains(&0));
    let inbox = sandbox.ok(["inbox"]);
    assert!(inbox["complete"] == true && inbox["total"] == 0, "{inbox:#}");
    sandbox.ok(["data", "verify"]);
    sandbox.ok(["reconcile"]);
    let spares = sandbox.journal().side_files().spares();
    wait_until("no spare file is left", || fs::read_dir(&spares).unwrap().count() == 0);
}

/// Returns whether it removed anything.
fn clean_up(sandbox: &Sandbox) -> bool {
    let cleanup = ["data", "cleanup", "--before", "0s"];
    let plan = sandbox.ok([&cleanup[..], &["--plan"]].concat());
    let digest = plan["plan_digest"].as_str().unwrap();
    let ran = sandbox.run([&cleanup[..], &["--apply", "--plan-digest", digest]].concat());
    let refusal = ran.json["error"]["details"]["diagnostic_code"].as_str();
    assert!(matches!(refusal, None | Some("cleanup_plan_changed" | "journal_full")), "{ran:?}");
    ran.code == 0 && plan["eligible"][0].is_object()
}

/// Fifteen launches, each of which is accounted for. In every other wave, the disk fills.
fn wave(sandbox: &Sandbox, number: usize, tally: &mut Tally) {
    const PADDING: usize = 50_000;
    let (is_full, files) = (number.is_multiple_of(2), sandbox.journal().side_files().clone());
    let work = format!(
        r#"echo $AGENTCTL_EXECUTION_ID >> "$HOME/runs"; gate {number}
           echo $AGENTCTL_EXECUTION_ID; yes | head -c {PADDING}"#
    );
    let launch = || {
        let id = ExecutionId::generate().unwrap().to_string();
        let words = ["run", "--detach", "--execution-id", &id, "--", "sh", "-c", &work];
        (sandbox.agentctl(words).spawn(), id)
    };
    let has_run = |id: &str| sandbox.read("runs").matches(id).count();
    let mut launches = Vec::from_iter(std::iter::repeat_with(launch).take(12));
    launches[number % 6].0.signal(Signal::SIGKILL);
    let mut launched = Vec::from_iter(launches.drain(..).map(|(it, id)| (it.finish().code, id)));
    if is_full {
        fill(sandbox);
    }
    launches.extend(std::iter::repeat_with(launch).take(3));
    launched.extend(launches.drain(..).map(|(it, id)| (it.finish().code, id)));
    let admitted = || launched.iter().filter(|(code, _)| *code == 0).map(|(_, id)| id.as_str());

    let killed = admitted().nth(number % 10).unwrap();
    sandbox.kill_owner(killed);
    sandbox.open(&number.to_string());
    let is_kept = |id: &str| files.uncommitted(id.parse().unwrap()).is_some();
    if is_full {
        wait_until("each outcome is committed or kept", || {
            fill(sandbox);
            admitted().all(|id| is_kept(id) || !sandbox.has_owner(id))
        });
        // No owner ends while this is held, so those that are alive can be killed without a race.
        let locked = sandbox.journal().write(|transaction| {
            let is_open =
                |id: &str| !transaction.execution(id.parse().unwrap()).unwrap().state.is_terminal();
            let kept = Vec::from_iter(admitted().filter(|&id| is_kept(id) && is_open(id)));
            tally.kept += kept.len();
            tally.kept_and_killed +=
                kept.iter().step_by(2).map(|id| sandbox.kill_owner(id)).count();
            Ok::<_, agentctl_journal::Error>(())
        });
        assert!(locked.is_ok() || tally.kept > 0, "{locked:?}");
        free(sandbox);
    }

    for (launcher, id) in &launched {
        let ran = sandbox.run(["await", id, "--content"]);
        match ran.code {
            0 => {
                assert!(ran.text() == format!("{id}\n{}", "y\n".repeat(PADDING / 2)), "{ran:?}");
                assert_eq!(has_run(id), 1);
                tally.completed += 1;
            }
            // A launch that the disk refused may have been recorded all the same.
            13 if (id == killed || *launcher == 6) && has_run(id) <= 1 => tally.orphaned += 1,
            3 if *launcher != 0 && has_run(id) == 0 => tally.never_started += 1,
            _ => panic!("{id}, whose launcher exited {launcher}: {ran:?}"),
        }
    }
}

#[test]
#[ignore = "needs a mount namespace"]
fn privileged_a_retry_waits_for_room_on_a_full_disk() {
    // The disk fills before the failure is recorded, or else during the delay that follows.
    for is_recorded in [false, true] {
        let Some(sandbox) = on_a_disk_of("12m") else { return };
        let script =
            r#"[ -e "$HOME/tried" ] && exec echo second; touch "$HOME/tried"; gate fail; exit 1"#;
        let launch = "run --detach --max-parallel 1 --retries 5 --retry-delay 2s -- sh -c";
        let id = sandbox.run(launch.split(' ').chain([script])).id();
        sandbox.wait_for_state(&id, "running");
        if is_recorded {
            sandbox.open("fail");
            sandbox.wait_for_state(&id, "waiting");
        }
        // The slot's file gives room back when it goes, so this goes on taking whatever there is.
        let is_over = AtomicBool::new(false);
        let meanwhile = thread::scope(|scope| {
            fill(&sandbox);
            scope.spawn(|| {
                while !is_over.load(Ordering::SeqCst) {
                    fill(&sandbox);
                    thread::sleep(std::time::Duration::from_millis(20));
                }
            });
            sandbox.open("fail");
            let meanwhile = sandbox.run(["await", &id, "--timeout", "5s"]);
            is_over.store(true, Ordering::SeqCst);
            meanwhile
        });
        free(&sandbox);
        let outcome = &sandbox.ok(["await", &id])["outcome"];
        assert_eq!(outcome["content"]["text"], "second\n", "{meanwhile:?}");
        assert_eq!(outcome["attempts"].as_array().unwrap().len(), 2);
    }
}

#[test]
#[ignore = "needs a mount namespace"]
fn privileged_a_full_disk_loses_no_adopted_work() {
    let Some(sandbox) = on_a_disk_of("12m").map(with_jobs) else { return };
    let early = sandbox.ok(["run", "--", "sh", "-c", "job early 3 & started early"]);
    let early = child(&early, "job early");
    let late = sandbox.launch("gate leave; job late 0 & started late");
    sandbox.wait_for_state(&late, "running");
    fill(&sandbox);
    for (gate, id) in [("early", &early), ("leave", &late)] {
        sandbox.open(gate);
        // The journal's own free pages may be enough for a commit.
        let is_kept = || sandbox.journal().side_files().uncommitted(id.parse().unwrap()).is_some();
        wait_until("it is kept or committed", || is_kept() || !sandbox.has_owner(id));
    }
    sandbox.try_kill_owner(&early);
    free(&sandbox);

    assert_eq!(sandbox.run(["await", &early, "--exit-code"]).code, 3);
    // It is named if there was no room to record it.
    let ran = sandbox.run(["await", &late, "--require-collected"]);
    assert!(ran.exits(10).text().contains("job late"), "{ran:?}");
}
