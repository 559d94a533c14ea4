//! The same repositories and edits, with the user editing too, and an `apply` that is killed.

use std::cell::Cell;

use super::*;
use crate::support::tracer::{Fate, Kind};

#[derive(Debug, Clone)]
struct Application {
    case: Case,
    commits: bool,
    /// How many renames and the like it makes, after it has written its first note, before it dies.
    survives: usize,
    kills_watchdog: bool,
}

fn application() -> impl Strategy<Value = Application> {
    (case(), any::<bool>(), 0..30usize, any::<bool>()).prop_map(
        |(case, commits, survives, kills_watchdog)| Application {
            case,
            commits,
            survives,
            kills_watchdog,
        },
    )
}

/// Returns whether the checkout was changed.
fn check(Application { case, commits, survives, kills_watchdog }: &Application) -> bool {
    let sandbox = project();
    let script = |edits: &[String]| format!("{TOOLS}\n{}\n", edits.join("\n"));
    // Git refuses this if `a` is a file.
    let sparse = if case.is_sparse { "git sparse-checkout set a src || true" } else { "" };
    sandbox.shell(&format!(
        "{FURNISH}{}git add -A; git commit -qm Start\n{sparse}",
        script(&case.committed)
    ));
    let done = turn(&sandbox, "--worktree", &format!("cp -a . ~/start{}", script(&case.work)));
    if done["workspace"]["removed"] == true {
        return false;
    }
    sandbox.shell(&script(&case.uncommitted));
    let checkout = || files(&sandbox.path("project"));
    let git_state = || sandbox.shell("git rev-parse HEAD; cksum .git/index");
    let start = files(&sandbox.path("start"));
    let theirs = files(path(&done));
    let ours = checkout();
    let git_before = git_state();

    let mut apply = vec!["apply", done["id"].as_str().unwrap(), "--force"];
    apply.extend(commits.then_some("--commit"));
    let mut steps = None;
    sandbox.agentctl(&apply).trace(|call| {
        match (call.process, call.kind, &mut steps) {
            (0, Kind::Sync, None) => steps = Some(0),
            (0, Kind::Link, Some(steps)) => *steps += 1,
            _ => {}
        }
        let is_victim = call.process == 0 || *kills_watchdog;
        if is_victim && steps > Some(*survives) { Fate::Kill } else { Fate::Proceed }
    });
    if *kills_watchdog {
        sandbox.ok(["reconcile"]);
    }
    let after_kill = checkout();
    let reply = sandbox.run(&apply);
    let merged = checkout();
    assert!(after_kill == ours || after_kill == merged, "half applied: {after_kill:?}");
    if reply.code != 0 {
        reply.error(8, "apply_conflict");
        assert_eq!(merged, ours, "a conflict changed files");
        assert_eq!(git_state(), git_before, "a conflict changed the index or HEAD");
        assert_eq!(files(path(&done)), theirs, "a conflict changed the work");
        let is_plain = case.uncommitted.is_empty() && !case.is_sparse && ours == start;
        assert!(!is_plain, "it conflicts with nothing: {reply:?}");
        return false;
    }
    assert!(*commits || git_state() == git_before, "the index or HEAD has changed");
    let aside = reply.result()["tasks"][0]["set_aside"]["path"].clone();
    assert_eq!(files(aside.as_str().unwrap().as_ref()), theirs, "work was deleted");

    let listed = |member: &str| -> Vec<String> {
        serde_json::from_value(done["workspace"][member].clone()).unwrap_or_default()
    };
    // Git follows a rename, so a file that one side has deleted takes the other's edit elsewhere.
    let both_touch = |one: &BTreeMap<_, _>, other: &BTreeMap<_, _>| {
        start.iter().any(|(file, was)| !one.contains_key(file) && other.get(file) != Some(was))
    };
    let may_follow_rename = both_touch(&ours, &theirs) || both_touch(&theirs, &ours);
    for file in BTreeSet::from_iter(ours.keys().chain(theirs.keys()).chain(merged.keys())) {
        if file.starts_with("sub/") || !listed("changed_files").contains(file) {
            let is_kept = merged.get(file) == ours.get(file);
            assert!(is_kept || may_follow_rename, "{file} is not the work's, and has changed");
        } else if ours.get(file) == start.get(file) && !listed("not_in_diff").contains(file) {
            let has_arrived = merged.get(file) == theirs.get(file);
            assert!(has_arrived || may_follow_rename, "{file} is not as the work left it");
        }
    }
    // Whatever the merge has done, each line that only the user had written is still somewhere.
    let lines = |files: &BTreeMap<String, (&str, Vec<u8>)>| -> BTreeSet<Vec<u8>> {
        let all = files.values().flat_map(|(_, bytes)| bytes.split(|&byte| byte == b'\n'));
        all.map(|line| line.trim_ascii_end().to_vec()).collect()
    };
    let lost = &(&lines(&ours) - &lines(&start)) - &lines(&merged);
    assert!(lost.iter().all(Vec::is_empty), "the user's lines are lost: {lost:?}");
    merged != ours
}

fn check_many(cases: u32, seed: u64) {
    let applied = Cell::new(0);
    check_each(cases, seed, application(), |it| applied.set(applied.get() + u32::from(check(it))));
    assert!(applied.get() > cases / 4, "only {} cases changed the checkout", applied.get());
}

#[test]
fn a_killed_apply_of_random_edits_is_whole_and_keeps_the_users_own() {
    check_many(12, 3);
}

#[test]
#[ignore = "takes minutes"]
fn exhaustive_killed_applies_of_random_edits_are_whole_and_keep_the_users_own() {
    check_many(150, 4);
}
