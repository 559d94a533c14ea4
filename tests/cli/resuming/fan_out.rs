//! Every process is killed at a random point of a fan-out, and one `resume --all` finishes it.

use std::collections::{BTreeMap, HashSet};
use std::thread;
use std::time::Duration;

use agentctl_journal::internal::{Execution, State};
use agentctl_testkit::processes_in;
use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::getpgid;
use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};

use super::{delegate, launch, orders};
use crate::support::{Sandbox, column, wait_until};

/// `job NAME` is the work of every command. It logs each start, and its first may be told to fail.
const JOB: &str = r#"
if [ "$2" = flaky ] && mkdir "$HOME/$1.failed" 2>/dev/null; then echo "failed" >> "$HOME/log"; exit 1; fi
echo "ran $1" >> "$HOME/log"; echo "$1" > "$1.out"; sleep 0.1; echo "$1""#;
/// What an agent does for its task, whether it is new or has been interrupted.
const TASK: &str = r#"
echo turn >> "$HOME/log"; echo work > agent.out
for n in 1 2; do
    name=$CLAUDE_CODE_SESSION_ID-$n
    agentctl run --detach --pool p --name "$name" --request-key "$name" -- job "$name" > /dev/null
done; echo Later."#;
const POOL: &str = "--pool p --max-parallel 2";
/// A little less than the lines that a run without an interruption logs.
const STEPS: u32 = 18;

/// Launches everything behind a gate, so that the kill can come at any point of the work itself.
fn fan_out(sandbox: &Sandbox) {
    sandbox.repository();
    sandbox.script("job", JOB);
    sandbox.script("check", r#"echo check >> "$HOME/log"; sleep 0.1; [ -e agent.out ]"#);
    let resumed = format!(
        r#"grep -q 'was interrupted' "$TURN/prompt" && {{ {TASK}
        }}; echo turn >> "$HOME/log"; agentctl await --children --output brief; true"#
    );
    sandbox.claude(TASK, &resumed);
    for name in ["first-gate", "second-gate"] {
        launch(sandbox, &format!("{POOL} --name {name}"), "gate start");
    }
    delegate(sandbox, &format!("{POOL} --name checked --worktree --verify check"), "Go.");
    for n in 0..2 {
        launch(sandbox, &format!("{POOL} --name plain-{n}"), &format!("job plain-{n}"));
        let retries = "--retries 1 --retry-delay 200ms";
        launch(
            sandbox,
            &format!("{POOL} --name flaky-{n} {retries}"),
            &format!("job flaky-{n} flaky"),
        );
        launch(sandbox, &format!("{POOL} --name apart-{n} --worktree"), &format!("job apart-{n}"));
    }
    delegate(sandbox, &format!("{POOL} --name unchecked"), "Go.");
    sandbox.open("start");
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Disaster {
    PowerLoss,
    Shutdown,
}

/// Freezes every process first, so that none sees another die, as none does when the power fails.
fn cut_the_power(sandbox: &Sandbox) {
    let mut frozen = HashSet::new();
    loop {
        let mut found = processes_in(sandbox.home());
        found.retain(|process| frozen.insert(process.pid));
        if found.is_empty() {
            break;
        }
        found.iter().for_each(|process| _ = kill(process.pid, Signal::SIGSTOP));
    }
    frozen.iter().for_each(|&pid| _ = kill(pid, Signal::SIGKILL));
}

/// Sends TERM to one process group after another, while the rest go on. Owners get theirs oldest
/// first. What has started too late to be listed is stopped by its owner, or runs to its end.
fn shut_down(sandbox: &Sandbox, is_work_first: bool) {
    let mut leaders = processes_in(sandbox.home());
    leaders.retain(|process| getpgid(Some(process.pid)) == Ok(process.pid));
    let (owners, work): (Vec<_>, Vec<_>) =
        leaders.into_iter().partition(|process| process.command.contains("__owner"));
    let signal_work = || work.iter().for_each(|leader| _ = killpg(leader.pid, Signal::SIGTERM));
    if is_work_first {
        signal_work();
        // This lets the owners see their work die. Nothing below depends on whether they have.
        thread::sleep(Duration::from_millis(100));
    }
    owners.iter().for_each(|owner| _ = kill(owner.pid, Signal::SIGTERM));
    if !is_work_first {
        signal_work();
    }
}

fn records(sandbox: &Sandbox) -> Vec<Execution> {
    let journal = sandbox.journal();
    journal.read(journal.busy_deadline(), |now| now.newest_first()?.collect()).unwrap()
}

/// Returns how many executions were resumed.
fn interrupt_and_resume(seed: u8, disaster: Disaster) -> usize {
    let mut random = TestRng::from_seed(RngAlgorithm::ChaCha, &[seed; 32]);
    let sandbox = Sandbox::new();
    fan_out(&sandbox);
    let step = (random.next_u32() % STEPS) as usize;
    wait_until("the chosen step is reached", || sandbox.read("log").lines().count() >= step);
    // This chooses the moment of the kill. Nothing below depends on what has happened by then.
    thread::sleep(Duration::from_millis((random.next_u32() % 120).into()));
    match disaster {
        Disaster::PowerLoss => cut_the_power(&sandbox),
        Disaster::Shutdown => shut_down(&sandbox, seed.is_multiple_of(2)),
    }
    wait_until("every process has ended", || processes_in(sandbox.home()).is_empty());

    let reply = sandbox.ok(["resume", "--all"]);
    wait_until("all work has ended", || processes_in(sandbox.home()).is_empty());
    let mut records = records(&sandbox);
    // A process that dies a moment after its parent may have been adopted in between.
    records.retain(|turn| !turn.adopted || disaster == Disaster::PowerLoss);
    let log = sandbox.read("log");
    let context = format!("seed {seed}, {disaster:?}: {reply:#}\n{log}");
    let skipped = column(&reply["skipped"], "execution_id");
    let is_expected = |reason: &String| {
        reason == "may_have_begun" || (reason == "adopted" && disaster == Disaster::Shutdown)
    };
    assert!(column(&reply["skipped"], "reason").iter().all(is_expected), "{context}");
    // During a shutdown, work may still get the slot of other work that has been stopped.
    let is_bounded = skipped.len() <= 2 || disaster == Disaster::Shutdown;
    assert!(is_bounded, "only what had a slot can have begun. {context}");

    let mut launches = BTreeMap::<_, Vec<_>>::new();
    for turn in records.iter().filter(|turn| turn.resumed_by.is_none()) {
        launches.entry(turn.name.as_str()).or_default().push(turn);
    }
    assert!(launches.len() >= 10, "{context}");
    for (name, turns) in launches {
        let automatic = turns.iter().filter(|turn| turn.automatic_predecessor().is_some()).count();
        assert!(automatic <= 1 && turns.len() == 1 + automatic, "{name}. {context}");
        let last = turns[0];
        let runs = log.lines().filter(|line| *line == format!("ran {name}")).count();
        assert!(runs <= 1, "{name} ran twice. {context}");
        if skipped.contains(&last.id.to_string()) {
            assert!(last.state.is_terminal(), "{name}. {context}");
            continue;
        }
        let shown = || sandbox.run(["result", &last.id.to_string()]).text();
        assert_eq!(last.state, State::Completed, "{name}: {}\n{context}", shown());
        assert!(runs == 1 || last.recipe.is_some() || name.ends_with("gate"), "{name}. {context}");
        // A shutdown may end Git while it compares the files, which then count as changed.
        let has_passed = last.verification.as_ref().is_some_and(|it| it.passed);
        let is_checked = last.is_verified() || (has_passed && disaster == Disaster::Shutdown);
        assert!(last.check().is_none() || is_checked, "{name}. {context}");
        if last.recipe.is_some() {
            let children = sandbox.ok(["children", "--execution", &last.id.to_string()]);
            assert_eq!(children["count"], 0, "{name} has left a child. {context}");
        }
    }
    sandbox.run(["data", "verify"]).success();
    assert!(orders(&sandbox).iter().all(|id| skipped.contains(id)), "{context}");
    reply["resumed"].as_array().unwrap().len()
}

fn sweep(seeds: std::ops::Range<u8>, disaster: Disaster) {
    let resumed: usize = seeds.map(|seed| interrupt_and_resume(seed, disaster)).sum();
    assert!(resumed > 0, "nothing was ever interrupted");
}

#[test]
fn one_resume_finishes_a_fan_out_whose_processes_were_all_killed() {
    sweep(0..2, Disaster::PowerLoss);
}

#[test]
fn one_resume_finishes_a_fan_out_whose_processes_were_all_terminated() {
    sweep(2..4, Disaster::Shutdown);
}

#[test]
#[ignore = "slow"]
fn exhaustive_kills_of_a_fan_out_are_resumed() {
    sweep(4..34, Disaster::PowerLoss);
}

#[test]
#[ignore = "slow"]
fn exhaustive_terminations_of_a_fan_out_are_resumed() {
    sweep(34..64, Disaster::Shutdown);
}
