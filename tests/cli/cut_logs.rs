//! An answer is read from a log that also holds earlier attempts, and whose middle may be cut.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;

use nix::unistd::Pid;

use crate::support::{Sandbox, wait_until};

/// Runs `attempts` that each print `lines` numbered lines of ten bytes, and a verdict.
fn retried(sandbox: &Sandbox, attempts: u8, lines: u32) -> String {
    let script = format!(
        "echo >> ~/count; n=$(($(wc -l < ~/count))); seq {lines} | awk -v n=$n \
         '{{ printf \"%d:%07d\\n\", n, $1 }}'; echo verdict $n; [ $n = {attempts} ]"
    );
    let flags = ["run", "--detach", "--retries", "5", "--retry-delay", "1ms"];
    let id = sandbox.run(flags.into_iter().chain(["--", "sh", "-c", &script])).id();
    sandbox.wait_for_end(&id);
    id
}

#[test]
fn the_last_attempt_shows_its_own_start_and_its_real_end_wherever_the_log_was_cut() {
    // It begins after the cut, inside it, and just before it.
    for (attempts, lines) in [(4, 600_000), (2, 1_000_000), (3, 410_000), (2, 838_850)] {
        let sandbox = Sandbox::new();
        let id = retried(&sandbox, attempts, lines);
        let numbered = |line: u32| format!("{attempts}:{line:07}\n");
        let end = format!("{}verdict {attempts}\n", numbered(lines));

        let shown = sandbox.run(["await", &id, "--output", "brief"]).success().text();
        assert!(shown.contains(&numbered(1)) && shown.contains(&end), "{shown}");
        let (head, gap) =
            shown.split_once("[agentctl] completed").unwrap().1.split_once("\n[").unwrap();
        let last_shown: u32 = head.rsplit(':').next().unwrap().parse().unwrap();
        let offer = gap.lines().next().unwrap().split_once(": ").unwrap().1;
        let next = sandbox.program("sh", ["-c", offer]).run().text();
        let page = next.split_once('\n').unwrap().1;
        assert!(page.starts_with(&numbered(last_shown + 1)), "{offer}: {next:.300}");

        let content = sandbox.run(["result", &id, "--content", "--offset", "0"]).text();
        assert!(content.starts_with(&numbered(1)) && content.ends_with(&end));
        // Wherever lines are missing, the mark says so.
        assert!(
            content.contains(" bytes cut here]") || content.lines().count() == lines as usize + 1
        );
    }
}

#[test]
fn an_attempts_offset_is_its_place_in_the_log_as_it_was_cut() {
    let sandbox = Sandbox::new();
    let id = retried(&sandbox, 4, 600_000);
    let log = sandbox.run(["logs", &id, "--content"]).text();
    let outcome = &sandbox.ok(["result", &id])["outcome"];
    let attempts = outcome["attempts"].as_array().unwrap().iter();
    let starts = attempts.map(|it| &log[it["stdout_offset"].as_u64().unwrap() as usize..][..10]);
    // The third began in the part that is gone, so its offset is that of the mark.
    assert_eq!(
        Vec::from_iter(starts),
        ["1:0000001\n", "2:0000001\n", "\n[agentctl", "4:0000001\n"]
    );
}

#[test]
fn a_full_log_of_running_work_does_not_pass_for_its_latest_output() {
    let sandbox = Sandbox::new();
    let id = sandbox.launch("yes | head -c 20000000; touch ~/printed; gate end");
    wait_until("it has printed", || sandbox.path("printed").exists());
    assert!(sandbox.run(["logs", &id, "--output", "brief"]).text().contains("(log_full)"));
    assert_eq!(sandbox.run(["logs", &id]).warnings(), ["log_full"]);
    sandbox.open("end");
    sandbox.wait_for_end(&id);
    let ended = sandbox.run(["logs", &id, "--output", "brief"]).text();
    assert!(!ended.contains("(log_full)") && ended.contains("(stdout_log_cut)"), "{ended:.300}");
}

/// `None` where the system does not say.
fn bytes_read_by(pid: Pid) -> Option<u64> {
    let counters = fs::read_to_string(format!("/proc/{pid}/io")).ok()?;
    counters.lines().next()?.strip_prefix("rchar: ")?.parse().ok()
}

#[test]
fn whoever_follows_a_full_log_gets_its_end_once() {
    let sandbox = Sandbox::new();
    let id = sandbox.launch("seq 2400000; gate end; echo ready");
    let out = sandbox.path("out");
    let follow = sandbox.agentctl(["logs", &id, "--follow", "--content"]);
    let follower = follow.stdout(File::create(&out).unwrap()).spawn();
    wait_until("the log is full", || out.metadata().unwrap().len() == 16 << 20);
    let waiter = sandbox.agentctl(["await", &id, "--until=^ready$"]).spawn();
    wait_until("the waiter has read it too", || {
        bytes_read_by(waiter.pid()).is_none_or(|it| it > 16 << 20)
    });
    sandbox.open("end");
    follower.finish().success();
    let printed: String = (1..=2_400_000).map(|number| format!("{number}\n")).collect();
    assert!(sandbox.read("out") == printed + "ready\n");
    let warnings = waiter.finish().success().warnings();
    assert!(!warnings.contains(&"until_not_matched".into()), "{warnings:?}");
}

#[test]
fn a_follower_leaves_the_second_half_of_a_log_alone_while_it_is_being_cut() {
    let sandbox = Sandbox::new();
    let id = sandbox.launch("seq 2400000; gate end");
    let log = sandbox.path(&format!(".local/state/agentctl/journal.redb.d/logs/{id}.stdout"));
    wait_until("the log is full", || log.metadata().is_ok_and(|it| it.len() == 16 << 20));
    // This is how the owner begins the cut.
    let half_cut = File::options().write(true).open(log).unwrap();
    half_cut.write_all_at(b"\n[agentctl: 1 bytes cut here]\n", 8 << 20).unwrap();

    let out = sandbox.path("out");
    let follow = sandbox.agentctl(["logs", &id, "--follow", "--content"]);
    let follower = follow.stdout(File::create(&out).unwrap()).spawn();
    wait_until("it has the first half", || out.metadata().unwrap().len() >= 8 << 20);
    sandbox.open("end");
    follower.finish().success();
    assert!(sandbox.read("out") == sandbox.run(["logs", &id, "--content"]).text());
}

#[test]
fn no_offer_gives_an_earlier_attempts_output_for_the_last_ones() {
    let sandbox = Sandbox::new();
    let id = retried(&sandbox, 2, 200_000);
    let whole = sandbox.run_argv(&sandbox.run(["result", &id]).json["next_actions"][0]["argv"]);
    assert!(whole.text().starts_with("2:0000001\n") && whole.text().ends_with("verdict 2\n"));

    let script =
        "echo >> ~/tries; seq 900 | sed \"s/^/$(wc -l < ~/tries):/\" >&2; seq 9000; exit 1";
    let flags = ["run", "--output", "brief", "--retries", "1", "--retry-delay", "1ms", "--"];
    let shown = sandbox.run(flags.into_iter().chain(["sh", "-c", script])).text();
    let (before, offer) = shown.split_once(" --stderr").unwrap();
    assert!(before.ends_with("--offset 0") && offer.contains("2:900\n"), "{shown}");
}
