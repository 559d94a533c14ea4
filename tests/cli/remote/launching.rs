//! Never two launches, and never a wrong word about whether there was one.

use nix::sys::signal::Signal;
use serde_json::json;

use super::*;
use crate::support::wait_until;

const KEYED: [&str; 2] = ["--request-key", "once"];

#[test]
fn text_reaches_the_work_but_neither_the_remote_shell_nor_a_journal() {
    let hosts = Hosts::new();
    let Hosts { near, far } = &hosts;
    std::fs::rename(far.path("bin/agentctl"), far.path("it's here")).unwrap();
    near.config(
        json!({"profiles": {"default": {"hosts": {"far": {"executable": "~/it's here"}}}}}),
    );
    hosts.link(&format!("printf 'Welcome!\\nno newline'; {WORKS}"));
    let script = r#"pwd; echo "$0"; wc -c | tr -d ' '; printf '\377'"#;
    let flags = ["run", "--host", "far", "--cwd", "project", "--content", "--prompt-stdin"];
    let launch = near.agentctl(flags.iter().chain(&["--", "sh", "-c", script, "$(touch x) 'a'"]));
    let ran = launch.stdin("secret ".repeat(100_000)).run();

    let expected = format!("{}\n$(touch x) 'a'\n700000\n", far.path("project").display());
    assert_eq!(ran.success().stdout, [expected.as_bytes(), b"\xff"].concat());
    let args = near.read("ssh.args");
    assert!(args.starts_with("-T\n-o\nBatchMode=yes\n") && !args.contains("Host"), "{args}");
    assert!(args.ends_with("\n--\nfar\n\"./it's here\" __remote\n"), "{args}");
    for (path, bytes) in near.state().into_iter().chain(far.state()) {
        assert!(!bytes.windows(13).any(|part| part == b"secret secret"), "{path:?}");
    }
    let there = &far.ok(["recent"])["executions"][0];
    assert_eq!(there["id"], near.ok(["recent"])["executions"][0]["id"]);
    assert_eq!((&there["caller_identity"], hosts.inboxes()), (&Value::Null, [0, 0]));
}

#[test]
fn a_host_that_could_pass_for_a_flag_or_a_command_is_refused_and_a_plan_contacts_none() {
    let hosts = Hosts::new();
    for host in ["--host=-oBatchMode=no", "--host=me@-x", "--host=a;b", "--host=a b", "--host="] {
        hosts.near.run(["run", host, "--", "true"]).error(2, "invalid_arguments");
    }
    let plan = hosts.run(&["--plan"], "true").result();
    assert_eq!((&plan["remote"]["host"], &plan["executable"]), (&json!("far"), &json!("sh")));
    assert_eq!((hosts.connections(), hosts.near.state().len()), (0, 0));
}

#[test]
fn each_failure_to_connect_is_named_and_leaves_nothing_open() {
    let hosts = Hosts::new();
    let says = |words| format!("echo '{words}' >&2; exit 255");
    for (link, code, diagnostic) in [
        (UNREACHABLE.into(), 6, "remote_unreachable"),
        (says("me@far: Permission denied (publickey)."), 7, "remote_key_refused"),
        (says("Host key verification failed."), 7, "remote_host_key_unverified"),
        ("line=no-such-agentctl; far".into(), 6, "remote_agentctl_missing"),
        // tcsh exits 1 where other shells exit 126 or 127.
        (
            "cat > /dev/null; echo 'agentctl: Command not found.' >&2; exit 1".into(),
            6,
            "remote_agentctl_missing",
        ),
        ("line='agentctl __older'; far".into(), 2, "remote_protocol_mismatch"),
        ("echo 'agentctl-remote 1 {}'".into(), 2, "remote_too_old"),
        ("echo 'agentctl-remote 9 {}'".into(), 2, "remote_protocol_mismatch"),
    ] {
        hosts.link(&link);
        let id = subject(&hosts.run(&["--detach"], COUNTED).error(code, diagnostic));
        assert_eq!(hosts.near.ok(["result", &id])["outcome"]["failure"]["code"], "spawn_failed");
    }
    hosts.link("sed 's/^agentctl-remote 2/agentctl-remote 9/' | far");
    let lost = hosts.run(&["--detach"], COUNTED).error(6, "launch_receipt_lost");
    assert_eq!(lost["details"]["cause"], "remote_protocol_mismatch");
    assert_eq!((hosts.far.read("starts"), hosts.inboxes()), (String::new(), [0, 0]));
}

#[test]
fn a_host_that_is_too_old_for_a_pool_or_a_worktree_leaves_no_record() {
    let hosts = Hosts::new();
    hosts.link(r#"echo 'agentctl-remote 1 "alive"'"#);
    for flags in [&["--pool", "p"][..], &["--retries", "1"], &["--worktree"]] {
        hosts.run(flags, COUNTED).error(2, "remote_too_old");
    }
    assert_eq!(hosts.near.ok(["recent"])["count"], 0);
}

#[test]
fn a_retry_ends_in_one_launch_wherever_the_first_try_was_cut() {
    let cut_in_the_prompt = "{ IFS= read -r head; printf '%s\\npro' \"$head\"; } | far; exit 255";
    for link in [UNREACHABLE, LOSES_THE_REQUEST, cut_in_the_prompt, LOSES_THE_RECEIPT] {
        let hosts = Hosts::new();
        let try_once = || {
            let flags = [&KEYED[..], &["--prompt-stdin"]].concat();
            hosts.call(&flags, COUNTED).stdin("prompt").env("CLAUDE_CODE_SESSION_ID", "s").run()
        };
        hosts.link(link);
        let first = try_once().exits(6).json["error"].clone();
        assert_eq!(first["retryable"], true);
        let children = hosts.near.agentctl(["children"]).env("CLAUDE_CODE_SESSION_ID", "s").run();
        let liveness = if link == UNREACHABLE { "unreachable" } else { "unknown" };
        assert_eq!(children.result()["executions"][0]["remote"]["liveness"], liveness);

        hosts.link(WORKS);
        let second = try_once().result();
        assert_eq!((&second["id"], answer(&second)), (&json!(subject(&first)), &json!("done\n")));
        assert_eq!(hosts.far.read("starts"), "started\n", "{link}");
    }
}

#[test]
fn await_finds_work_whose_receipt_was_lost() {
    let hosts = Hosts::new();
    hosts.link(LOSES_THE_RECEIPT);
    let lost = hosts.run(&["--detach"], COUNTED).error(6, "launch_receipt_lost");
    hosts.link(WORKS);
    assert_eq!(hosts.near.run_argv(&lost["next_actions"][0]["argv"]).success().text(), "done\n");
}

#[test]
fn an_ssh_that_has_read_the_request_is_not_believed_that_it_never_connected() {
    let hosts = Hosts::new();
    hosts.link(&format!("far > /dev/null; {UNREACHABLE}"));
    let id = subject(&hosts.run(&["--detach"], COUNTED).error(6, "launch_receipt_lost"));
    hosts.link(WORKS);
    assert_eq!(answer(&hosts.near.ok(["await", &id])), "done\n");
}

#[test]
fn a_tilde_in_the_directory_is_the_far_home() {
    let hosts = Hosts::new();
    for (cwd, path) in [("~", hosts.far.home().into()), ("~/project", hosts.far.path("project"))] {
        let ran = hosts.run(&["--cwd", cwd, "--content"], "pwd");
        assert_eq!(ran.success().text(), format!("{}\n", path.display()));
    }
}

#[test]
fn a_request_that_arrives_after_await_gave_it_up_starts_nothing() {
    let hosts = Hosts::new();
    hosts.link(LOSES_THE_REQUEST);
    let id = subject(&hosts.run(&KEYED, COUNTED).error(6, "launch_receipt_lost"));
    hosts.link(WORKS);
    hosts.near.run(["await", &id]).error(11, "spawn_failed");

    let late = hosts.far.agentctl(["__remote"]).stdin(hosts.near.read("request")).run();
    assert!(late.text().contains("never will"), "{late:?}");
    hosts.run(&KEYED, COUNTED).error(11, "spawn_failed");
    assert_eq!(hosts.far.ok(["recent"])["count"], 0);
    hosts.both_journals_are_sound();
}

#[test]
fn the_record_comes_first_and_a_launcher_that_is_still_sending_is_not_fenced() {
    let hosts = Hosts::new();
    hosts.link(r#"mkdir "$HOME/held" 2> /dev/null && gate sent; far"#);
    let launcher = hosts.call(&["--detach"], COUNTED).spawn();
    wait_until("ssh starts", || hosts.near.path("held").exists());
    let id = hosts.near.ok(["recent"])["executions"][0]["id"].as_str().unwrap().to_owned();

    hosts.near.run(["result", &id]).error(8, "execution_not_terminal");
    hosts.near.run(["await", &id, "--timeout", "300ms"]).error(9, "wait_timeout");
    hosts.near.open("sent");
    assert_eq!(launcher.finish().id(), id);
    assert_eq!(answer(&hosts.near.ok(["await", &id])), "done\n");
}

#[test]
fn twins_with_one_key_launch_once() {
    let hosts = Hosts::new();
    let twins = [(); 3].map(|()| hosts.call(&KEYED, COUNTED).spawn());
    let ids = twins.map(|twin| twin.finish().id());
    assert!(ids.iter().all(|id| *id == ids[0]));
    assert_eq!(hosts.far.read("starts"), "started\n");
}

#[test]
fn ctrl_c_while_sending_settles_the_launch() {
    let hosts = Hosts::new();
    hosts.link(r#"mkdir "$HOME/held" 2> /dev/null && gate never; far"#);
    let launcher = hosts.call(&[], COUNTED).spawn();
    wait_until("ssh starts", || hosts.near.path("held").exists());
    launcher.signal(Signal::SIGINT);
    let id = subject(&launcher.finish().error(130, "interrupted"));
    assert_eq!(hosts.near.ok(["status", &id])["state"], "failed");
    assert_eq!(hosts.far.ok(["recent"])["count"], 0);
}

#[test]
fn what_the_far_host_refuses_is_a_failure_to_spawn() {
    let hosts = Hosts::new();
    let no_program = hosts.near.run(["run", "--host", "far", "--", "no-such-program"]);
    no_program.error(11, "spawn_failed");
    hosts.run(&["--cwd", "nowhere"], COUNTED).error(11, "spawn_failed");

    let taken = hosts.far.launch("echo other work");
    hosts.run(&["--execution-id", &taken], COUNTED).error(11, "spawn_failed");
    assert_eq!(hosts.far.wait_for_end(&taken)["acknowledged_at"], Value::Null);

    hosts.link(r#"sh -c "$line""#);
    let own_journal = hosts.run(&[], COUNTED).error(11, "spawn_failed");
    assert!(own_journal["message"].as_str().unwrap().contains("this very journal"));
    hosts.both_journals_are_sound();
}

#[test]
fn the_far_host_enforces_the_deadline_with_nobody_connected() {
    let hosts = Hosts::new();
    let id = hosts.run(&["--detach", "--timeout", "200ms"], "gate never").id();
    hosts.far.wait_for_state(&id, "failed");
    hosts.near.run(["await", &id]).error(11, "deadline_exceeded");
}

#[test]
#[ignore = "takes half a minute"]
fn a_launch_gives_up_on_a_link_that_says_nothing_of_its_own() {
    let hosts = Hosts::new();
    hosts.link("while echo chatter; do sleep 1; done");
    hosts.run(&["--detach"], COUNTED).error(6, "launch_receipt_lost");
}

#[test]
fn a_session_goes_on_when_its_programs_have_moved_on_the_host_and_its_login_has_changed() {
    let hosts = Hosts::new();
    let agentctl_is_at = |path: &str| {
        let far = serde_json::json!({"far": {"executable": path}});
        hosts.near.config(serde_json::json!({"profiles": {"default": {"hosts": far}}}));
    };
    agentctl_is_at("~/bin/agentctl");
    hosts.far.claude("echo first", r#"echo "in $CLAUDE_CONFIG_DIR""#);
    hosts.link(r#"line="CLAUDE_CONFIG_DIR=/login $line"; far"#);
    let first = hosts.near.run(["delegate", "--host", "far", "--harness", "claude", "task"]).id();
    let running = hosts.launch("echo done");

    hosts.link(WORKS);
    hosts.far.move_program("claude");
    hosts.far.move_program("agentctl");
    agentctl_is_at("~/later/agentctl");

    assert_eq!(answer(&hosts.near.ok(["await", &running])), "done\n");
    assert_eq!(answer(&hosts.near.ok(["continue", &first, "more"])), "in /login");
}

#[test]
fn an_ssh_before_8_7_is_not_given_the_options_that_it_lacks() {
    let hosts = Hosts::new();
    hosts.link(
        "case $* in *StdinNull*|*ForkAfterAuthentication*|*SessionType*)
             echo 'command-line: line 0: Bad configuration option: stdinnull' >&2; exit 255 ;;
         esac; far",
    );
    assert_eq!(answer(&hosts.run(&[], COUNTED).result()), "done\n");
    assert_eq!(hosts.far.read("starts"), "started\n");
}
