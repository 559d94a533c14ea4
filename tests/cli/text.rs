//! What a person reads on a terminal.

use std::time::{Duration, SystemTime};

use agentctl_guard::internal::Request;
use agentctl_journal::ExecutionId;
use agentctl_journal::internal::{Digest, Execution, HostName, Liveness, Remote, Timestamp};

use crate::support::Sandbox;

const LONGEST_WORDS: usize = 58;

impl Sandbox {
    /// Launches a shell script under a name. Returns its ID.
    #[track_caller]
    pub fn launch_named(&self, name: &str, script: &str) -> String {
        self.run(["run", "--detach", "--name", name, "--", "sh", "-c", script]).id()
    }

    /// As [`Self::launch_named`], and waits until it has ended.
    #[track_caller]
    pub fn finish_named(&self, name: &str, script: &str) -> String {
        let id = self.launch_named(name, script);
        self.wait_for_end(&id);
        id
    }
}

#[test]
fn the_inbox_starts_with_one_line_and_has_only_the_sections_that_it_needs() {
    let sandbox = Sandbox::new();
    assert_eq!(sandbox.screen(80, &["inbox"]).trim(), "✓ Nothing needs you");

    let failed = sandbox.finish_named("tests", "exit 3");
    let screen = sandbox.screen(100, &["inbox"]);
    let lines: Vec<_> = screen.lines().collect();
    assert_eq!(lines[..3], ["✗ 1 failed", "", "Failed"]);
    assert!(lines[3].starts_with("  ✗ tests  failed  ") && lines[3].ends_with(&failed), "{screen}");
    let command = format!("    agentctl await {failed} --content --follow");
    assert_eq!(lines[4..], ["", "Next", "  Collect it (tests):", &command]);
}

#[test]
fn rows_fit_the_width_in_columns_and_keep_their_ids_whole() {
    let sandbox = Sandbox::new();
    let names = ["short", &"漢字".repeat(60), &"é😀 ".repeat(50)];
    let ids = names.map(|name| sandbox.run(["run", "--name", name, "--", "true"]).id());
    for columns in [LONGEST_WORDS as u16 + 4, 80, 160] {
        let terminal = sandbox.terminal(columns, 20, &["recent"]);
        let (text, screen) = (terminal.sees("[exit 0]"), terminal.screen());
        assert!(ids.iter().all(|id| text.contains(id)), "{text}");
        assert!((0..20).all(|row| !screen.row_wrapped(row)), "{text}");
        let starts_state = |row, at| screen.contents_between(row, at, row, at + 9) == "completed";
        let column = |row| (0..columns - 9).rfind(|&at| starts_state(row, at));
        let columns: Vec<_> = (0..20).filter_map(column).collect();
        assert_eq!(columns, [columns[0]; 3], "{text}");
    }
}

#[test]
fn a_suggested_command_is_one_line_that_runs() {
    let mut sandbox = Sandbox::new();
    let journal = sandbox.path("l'été  \"2\"/journal.redb");
    sandbox.env.insert("AGENTCTL_JOURNAL".into(), journal.into());
    sandbox.env.insert("NO_COLOR".into(), "1".into());
    let id = sandbox.finish_named("greeting", "echo hello");

    let terminal = sandbox.terminal(40, 40, &["status", &id]);
    terminal.sees("[exit 0]");
    let output = terminal.output();
    let command = output.lines().skip_while(|line| *line != "Next").nth(2).unwrap();
    let elsewhere = sandbox.program("sh", ["-c", command]).env("AGENTCTL_JOURNAL", "");
    assert_eq!(elsewhere.run().success().text(), "hello\n");
}

#[test]
fn text_says_that_nobody_waits_and_leaves_out_only_the_default_journal() {
    let mut sandbox = Sandbox::new();
    sandbox.env.insert("XDG_STATE_HOME".into(), sandbox.path("state").into());
    let id = sandbox.launch("gate never");
    let text = |args: &[&str]| sandbox.run(["--output=text"].iter().chain(args)).success().text();
    assert!(text(&["tree"]).contains("nobody is waiting for it"));
    assert!(text(&["status", &id]).contains(&format!("    agentctl await {id} ")));
    assert!(text(&["--journal=other", "run", "--detach", "--", "true"]).contains(" --journal /"));
    sandbox.ok(["cancel", &id]);
}

#[test]
fn colour_is_for_terminals_and_obeys_no_color() {
    let mut sandbox = Sandbox::new();
    sandbox.finish_named("tests", "exit 3");
    let has_colour = |sandbox: &Sandbox, args: &[&str]| {
        let terminal = sandbox.terminal(80, 60, args);
        terminal.sees("[exit ");
        terminal.output().contains('\x1b')
    };
    let commands = [&["inbox"][..], &["--help"], &["status", "nonsense"]];
    assert!(commands.iter().all(|args| has_colour(&sandbox, args)));
    let piped = sandbox.agentctl(["inbox", "--output=text"]).env("TERM", "xterm").run();
    assert!(!piped.success().text().contains('\x1b'));
    sandbox.env.insert("NO_COLOR".into(), "1".into());
    assert!(commands.iter().all(|args| !has_colour(&sandbox, args)));
}

#[test]
fn only_content_and_logs_pass_control_characters_on() {
    let sandbox = Sandbox::new();
    let hostile = "a\x1b[2J\x07\u{9b}\u{202e}\rb\nNext";
    sandbox.write("hostile", hostile);
    let id = sandbox.finish_named(hostile, "cat ~/hostile; cat ~/hostile >&2; exit 1");
    let (id, missing) = (id.as_str(), format!("--config=/{hostile}"));
    let commands: [&[&str]; 7] = [
        &["inbox"],
        &["recent"],
        &["tree"],
        &["status", id],
        &["await", id],
        &["status", hostile],
        &["run", "--cwd", &missing[9..], "--", "true"],
    ];
    for args in commands {
        let ran = sandbox.agentctl(args).env("AGENTCTL_OUTPUT", "text").run();
        let printed = ran.text() + &ran.stderr;
        let acts = |c: char| c != '\n' && (c.is_control() || c == '\u{202e}');
        assert!(!printed.contains(acts) && printed.contains(r"\u{202e}"), "{args:?}: {printed:?}");
        assert!(!printed.contains("b\nNext"), "{args:?}: {printed:?}");
    }
    for raw in [&["result", id, "--content"][..], &["logs", id, "--output=text"]] {
        assert_eq!(sandbox.run(raw).text(), hostile);
    }
}

#[test]
fn an_answer_is_printed_whole_before_it_is_acknowledged() {
    let sandbox = Sandbox::new();
    let id = sandbox.finish_named("long", "seq 3000; printf '%0500d\\n' 7");
    let terminal = sandbox.terminal(40, 10, &["await", &id]);
    terminal.sees("[exit 0]");
    let output = terminal.output();
    let answer = output.lines().skip_while(|line| !line.contains("Answer")).skip(1).take(3001);
    let expected = (1..=3000).map(|n| n.to_string()).chain([format!("{:0500}", 7)]);
    assert!(answer.map(str::trim).eq(expected));
    assert!(sandbox.ok(["status", &id])["acknowledged_at"].is_string());
}

#[test]
fn await_says_what_it_waits_for_on_a_terminal_only() {
    let sandbox = Sandbox::new();
    let id = sandbox.launch_named("slow build", "gate go; echo built");
    let piped = sandbox.agentctl(["await", &id, "--content"]).spawn();
    let terminal = sandbox.terminal(80, 24, &["await", &id, "--content"]);
    assert!(terminal.sees(&id).starts_with("● waiting for slow build"));
    assert_eq!(sandbox.run(["await", &id, "--timeout=1100ms"]).exits(9).stderr, "");
    sandbox.open("go");
    assert_eq!(terminal.sees("[exit 0]").matches("waiting for").count(), 1);
    let piped = piped.finish();
    assert_eq!((piped.text().as_str(), piped.stderr.as_str()), ("built\n", ""));
}

#[test]
fn work_whose_owner_is_lost_is_not_called_running() {
    let sandbox = Sandbox::new();
    let id = sandbox.launch_named("build", "gate never");
    sandbox.wait_for_state(&id, "running");
    sandbox.kill_owner(&id);
    for args in [&["status", &id][..], &["inbox"], &["recent"], &["tree"]] {
        let screen = sandbox.screen(80, args);
        assert!(screen.starts_with('✗') && screen.contains("owner lost"), "{screen}");
        assert!(!screen.contains("running"), "{screen}");
    }
}

#[test]
fn remote_work_says_how_old_its_state_is() {
    let sandbox = Sandbox::new();
    let now = Timestamp::from(SystemTime::now());
    let remote = Remote {
        liveness: Liveness::Alive,
        observed_at: Some(now.before(Duration::from_mins(1190))),
        ..Remote::new("builder".parse::<HostName>().unwrap().into())
    };
    let (id, adapter) = (ExecutionId::generate().unwrap(), "process".parse().unwrap());
    let draft = Execution::new(id, "far".into(), adapter, Digest::of(b""), now);
    let request = Request::new(Execution { remote: Some(Box::new(remote)), ..draft });
    sandbox.journal().create().unwrap();
    sandbox.journal().write(|transaction| request.admit(transaction, now)).unwrap();
    for args in [&["status", &id.to_string()][..], &["inbox"], &["recent"], &["tree"]] {
        let screen = sandbox.screen(80, args);
        assert!(screen.contains("on builder, as of 20h ago"), "{screen}");
    }
}

#[test]
fn json_on_a_terminal_holds_nothing_that_the_terminal_acts_on() {
    let sandbox = Sandbox::new();
    let text = "a\u{9b}31m\u{202e}b\u{2066}\u{7f}é";
    let id = sandbox.run(["run", "--name", text, "--", "printf", "%s", text]).id();
    for command in [&["result", &id][..], &["recent"], &["logs", &id]] {
        let terminal = sandbox.terminal(200, 50, &[command, &["--json"]].concat());
        terminal.sees("[exit 0]");
        let output = terminal.output();
        assert!(output.contains(r"a\u009b31m\u202eb\u2066\u007fé"), "{output}");
        assert!(!output.contains(['\u{9b}', '\u{202e}', '\u{2066}', '\u{7f}']), "{output}");
        assert!(sandbox.run(command).text().contains(text), "a script gets the same as ever");
    }
}
