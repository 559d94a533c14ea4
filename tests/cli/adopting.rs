//! What work leaves running is adopted or named. Only Linux tells a stray's exit status.

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};

use crate::support::{Ran, Sandbox, column, is_running, wait_for, wait_until};

/// `job NAME STATUS` notes its process id, waits for its gate, prints, and exits with the status.
const JOB: &str = r#"echo $$ > "$HOME/$1.pid"; gate "$1"; echo "out of $1"; exit "$2""#;
/// `serve NAME` listens on a Unix socket, or on a port if it is given a second argument.
const SERVE: &str = r#"exec python3 -c '
import os, socket, sys, time
home = os.environ["HOME"]
server = socket.socket(socket.AF_INET if sys.argv[2:] else socket.AF_UNIX)
server.bind(("127.0.0.1", 0) if sys.argv[2:] else f"{home}/{sys.argv[1]}.socket")
server.listen()
print(os.getpid(), file=open(f"{home}/{sys.argv[1]}.pid", "w"))
while os.path.isdir(home):
    time.sleep(0.05)
' "$@""#;
/// `started NAME…` waits until each of them has noted its process id.
const STARTED: &str = r#"for it; do until [ -s "$HOME/$it.pid" ]; do sleep 0.02; done; done"#;

pub fn with_jobs(sandbox: Sandbox) -> Sandbox {
    sandbox.script("job", JOB);
    sandbox.script("serve", SERVE);
    sandbox.script("started", STARTED);
    sandbox
}

fn sandbox() -> Sandbox {
    with_jobs(Sandbox::new())
}

fn run(sandbox: &Sandbox, script: &str) -> Ran {
    sandbox.run(["run", "--", "sh", "-c", script])
}

fn pid(sandbox: &Sandbox, name: &str) -> Pid {
    let noted = || sandbox.read(&format!("{name}.pid")).trim().parse().ok();
    Pid::from_raw(wait_for(&format!("{name} starts"), noted))
}

/// The ID of the one child that was outstanding at the exit and has `part` in its name.
#[track_caller]
pub fn child(parent: &Value, part: &str) -> String {
    let children = parent["uncollected_children"].as_array().into_iter().flatten();
    let mut named = children.filter(|child| child["name"].as_str().unwrap().contains(part));
    match (named.next(), named.next()) {
        (Some(child), None) => child["id"].as_str().unwrap().into(),
        _ => panic!("there is not exactly one {part} in {parent:#}"),
    }
}

#[track_caller]
fn outcome(sandbox: &Sandbox, id: &str) -> Value {
    sandbox.wait_for_end(id);
    sandbox.ok(["result", id])["outcome"].clone()
}

#[test]
fn each_tree_becomes_a_child_that_ends_with_its_status_and_its_output() {
    let sandbox = sandbox();
    let script = "nohup job filed 3 > tests.log 2>&1 &
        job piped 0 &
        setsid env -i HOME=$HOME PATH=$PATH job hidden 4 >/dev/null 2>&1 &
        job teed 5 2>/dev/null | tee tee.log >/dev/null 2>&1 &
        started filed piped hidden teed; echo done";
    let ran = sandbox.run(["run", "--strict", "--", "sh", "-c", script]);
    ran.exits(10);
    let parent = sandbox.ok(["result", &column(&sandbox.ok(["recent"])["executions"], "id")[4]]);
    assert_eq!(parent["outcome"]["content"]["text"], "done\n");
    assert_eq!(parent["uncollected_children"].as_array().unwrap().len(), 4, "{parent:#}");
    assert!(!ran.text().contains("output_abandoned"), "{ran:?}");

    let filed = sandbox.ok(["status", &child(&parent, "filed")]);
    assert_eq!((&filed["adopted"], &filed["state"]), (&json!(true), &json!("running")));
    assert_eq!(filed["parent_execution_id"], parent["id"]);
    let tree = sandbox.run(["tree", "--output", "text"]).success().text();
    assert_eq!(tree.matches("adopted: ").count(), 4, "{tree}");
    let expected = [
        ("filed", 3, json!("out of filed\n")),
        ("piped", 0, json!("out of piped\n")),
        ("hidden", 4, Value::Null),
        ("teed", 5, Value::Null),
    ];
    for (name, status, answer) in expected {
        sandbox.open(name);
        let id = child(&parent, name);
        let outcome = outcome(&sandbox, &id);
        assert_eq!(outcome["native_exit_code"], status, "{name}");
        assert_eq!(outcome["state"], if status == 0 { "completed" } else { "failed" });
        assert_eq!(outcome["content"]["text"], answer, "{name}");
        let says_so =
            sandbox.run(["result", &id]).warnings().contains(&"output_unavailable".into());
        assert_eq!(says_so, answer.is_null(), "{name}");
    }
}

#[test]
fn only_the_end_of_a_file_is_read_and_only_in_the_project_or_a_temporary_directory() {
    let sandbox = sandbox();
    let script = "seq 100000 > long.log; job long 0 >> long.log 2>&1 &
        job outside 0 > /dev/shm/agentctl-$$.log 2>&1 &
        started long outside; rm /dev/shm/agentctl-$$.log long.log";
    let parent = run(&sandbox, script).result();
    sandbox.open("long");
    sandbox.open("outside");
    let long = outcome(&sandbox, &child(&parent, "long"));
    let text = long["content"]["text"].as_str().unwrap();
    assert!(text.ends_with("100000\nout of long\n") && text.len() <= 64 << 10);
    assert_eq!(text.lines().next().unwrap().len(), 5, "it begins inside a line");
    assert_eq!(outcome(&sandbox, &child(&parent, "outside"))["content"], Value::Null);
}

#[test]
fn a_forgotten_job_holds_the_turn_and_its_failure_reaches_the_agent() {
    let sandbox = sandbox();
    let forget = "nohup job tests 1 > tests.log 2>&1 & started tests; echo done";
    sandbox.claude(forget, "agentctl await --children --output brief; true");
    let id = sandbox.run(["delegate", "--harness", "claude", "--detach", "Go."]).id();
    let parent = sandbox.wait_for_end(&id);
    let held = parent["child_exit_guard"]["continuation_id"].as_str().unwrap();
    assert_eq!(sandbox.ok(["status", held])["waiting_for"], "children");
    assert_eq!(sandbox.turns().len(), 1);

    sandbox.open("tests");
    let last = sandbox.ok(["await", &id, "--follow", "--strict"]);
    let answer = last["outcome"]["content"]["text"].as_str().unwrap();
    assert!(answer.contains("status 1") && answer.contains("out of tests"), "{answer}");
    assert_eq!(sandbox.ok(["inbox"])["total"], 0);
}

#[test]
fn servers_are_listed_and_nothing_waits_for_them() {
    let sandbox = sandbox();
    let script = "serve unix & (serve port tcp; true) >/dev/null 2>&1 & started unix port";
    let done = sandbox.ok(["run", "--strict", "--", "sh", "-c", script]);
    let listed = done["outcome"]["left_running"].as_array().unwrap();
    assert_eq!(listed.len(), 2, "{done:#}");
    assert_eq!(listed[0]["pid"], pid(&sandbox, "unix").as_raw());
    assert!(listed[0]["command"].as_str().unwrap().contains("python3"));
    assert_eq!(sandbox.ok(["recent"])["count"], 1);
    assert!(is_running(pid(&sandbox, "unix")) && is_running(pid(&sandbox, "port")));
    let brief = sandbox.run(["result", done["id"].as_str().unwrap(), "--output", "brief"]).text();
    assert!(brief.contains("left running: python3"), "{brief}");
}

#[test]
fn a_python_job_with_workers_is_no_server() {
    let sandbox = sandbox();
    let program = "import multiprocessing as m, os; m.set_start_method('fork'); \
                   workers = m.Manager(); exit(os.system('job suite 0') + 1)";
    let parent = run(&sandbox, &format!("python3 -c \"{program}\" & started suite")).result();
    assert_eq!(parent["outcome"]["left_running"].as_array().map_or(0, Vec::len), 0, "{parent:#}");
    sandbox.open("suite");
    assert_eq!(outcome(&sandbox, &child(&parent, "python3"))["state"], "failed");
}

#[test]
fn what_an_adopted_child_leaves_is_adopted_or_listed_in_its_turn() {
    let sandbox = sandbox();
    sandbox.script("build", "job build 0; serve daemon & job late 2 & started daemon late");
    let parent = run(&sandbox, "build & job sibling 0 & started build sibling").result();
    sandbox.open("build");
    let build = outcome(&sandbox, &child(&parent, "build"));
    assert_eq!(build["left_running"][0]["pid"], pid(&sandbox, "daemon").as_raw());
    let late = sandbox.ok(["recent"])["executions"][0].clone();
    assert_eq!(late["parent_execution_id"], parent["id"]);
    sandbox.open("late");
    let late = outcome(&sandbox, late["id"].as_str().unwrap());
    assert_eq!(
        (&late["native_exit_code"], &late["content"]["text"]),
        (&json!(2), &json!("out of late\n"))
    );
}

#[test]
fn jobs_that_share_a_reader_with_a_server_are_still_adopted() {
    let sandbox = sandbox();
    let script =
        "exec > >(tee log) 2>&1; job one 1 & serve server & job two 0 & started one server two";
    let parent = sandbox.ok(["run", "--", "bash", "-c", script]);
    assert_eq!(parent["uncollected_children"].as_array().unwrap().len(), 2, "{parent:#}");
    sandbox.open("one");
    assert_eq!(outcome(&sandbox, &child(&parent, "job one"))["native_exit_code"], 1);
}

#[test]
fn an_adopted_child_has_its_parents_deadline_and_is_a_service_if_that_was() {
    let sandbox = sandbox();
    let flags = ["run", "--strict", "--service", "--timeout", "1h", "--"];
    let parent = sandbox.ok([&flags[..], &["sh", "-c", "job one 0 & started one"]].concat());
    let adopted = sandbox.ok(["recent"])["executions"][0].clone();
    assert_eq!((&adopted["adopted"], &adopted["service"]), (&json!(true), &json!(true)));
    assert!(parent["deadline_at"].is_string() && adopted["deadline_at"] == parent["deadline_at"]);
}

#[test]
fn settling_a_lost_owner_stops_its_strays_and_spares_a_nested_launch() {
    let sandbox = sandbox();
    let id =
        sandbox.launch("agentctl run --detach -- job nested 0; (setsid job stray 0 &); gate never");
    let (nested, stray) = (pid(&sandbox, "nested"), pid(&sandbox, "stray"));
    sandbox.kill_owner(&id);
    sandbox.ok(["reconcile"]);
    wait_until("the stray is stopped", || !is_running(stray));
    assert!(is_running(nested));
}

#[test]
fn a_script_that_awaits_the_children_is_not_made_to_wait_for_itself() {
    let sandbox = sandbox();
    let script = r#"agentctl run --detach --name one -- job one 0
        (echo $$ > ~/script.pid; agentctl await --children; touch ~/went-on) >/dev/null 2>&1 &
        started script one"#;
    let parent = run(&sandbox, script).result();
    sandbox.open("one");
    assert_eq!(outcome(&sandbox, &child(&parent, "sh -c"))["state"], "completed");
    assert!(sandbox.path("went-on").exists());
}

#[test]
fn a_cancel_and_a_deadline_reach_strays_and_spare_a_nested_launch() {
    for (flags, end) in [(&[][..], "cancelled"), (&["--timeout", "5s"], "failed")] {
        let sandbox = sandbox();
        let script = "agentctl run --detach --name nested -- job nested 0
            (setsid job stray 0 &); (setsid serve server &); gate never";
        let id =
            sandbox.run([&["run", "--detach"], flags, &["--", "sh", "-c", script]].concat()).id();
        if flags.is_empty() {
            sandbox.program("started", ["nested", "stray", "server"]).run().success();
            sandbox.ok(["cancel", &id]);
        }
        let ended = sandbox.wait_for_state(&id, end);
        // On a slow machine the deadline can come before any of them has started.
        let runs = |name| {
            sandbox
                .read(&format!("{name}.pid"))
                .trim()
                .parse()
                .map(Pid::from_raw)
                .is_ok_and(is_running)
        };
        assert!(!runs("stray") && !runs("server"), "{end}");
        if flags.is_empty() {
            assert!(runs("nested"));
            assert_eq!(column(&ended["uncollected_children"], "name"), ["nested"]);
        }
    }
}

#[test]
fn a_cancel_of_an_adopted_child_spares_the_others_in_its_group() {
    let sandbox = sandbox();
    let parent = run(&sandbox, "job one 0 & job two 0 & started one two").result();
    sandbox.ok(["cancel", &child(&parent, "job one")]);
    sandbox.wait_for_state(&child(&parent, "job one"), "cancelled");
    assert!(!is_running(pid(&sandbox, "one")));
    sandbox.open("two");
    assert_eq!(outcome(&sandbox, &child(&parent, "job two"))["state"], "completed");
}

#[test]
fn the_close_policy_ends_adopted_work() {
    let sandbox = sandbox();
    let script = "job one 0 & started one";
    let id = sandbox.run(["run", "--cancel-children", "--", "sh", "-c", script]).id();
    wait_until("it is stopped", || !is_running(pid(&sandbox, "one")));
    let adopted = sandbox.ok(["recent"])["executions"][0].clone();
    assert_eq!(adopted["parent_execution_id"], id);
    sandbox.wait_for_state(adopted["id"].as_str().unwrap(), "cancelled");
}

#[test]
fn adopted_work_is_accounted_for_when_its_owner_is_killed_or_told_to_end() {
    for (signal, end) in [(Signal::SIGKILL, "orphaned"), (Signal::SIGTERM, "cancelled")] {
        let sandbox = sandbox();
        let id = child(&run(&sandbox, "job one 0 & started one").result(), "job one");
        let exit = sandbox.owner_exit(&id);
        kill(sandbox.owner_pid(&id), signal).unwrap();
        exit();
        assert!(column(&sandbox.ok(["inbox"])["executions"], "id").contains(&id));
        assert_ne!(sandbox.run(["await", &id]).code, 0);
        assert_eq!(sandbox.ok(["status", &id])["state"], end);
        wait_until("it is stopped", || !is_running(pid(&sandbox, "one")));
    }
}

#[test]
fn past_the_limit_strays_are_counted() {
    let sandbox = sandbox();
    // Each reads a pipe that ends when the test does.
    let script = "mkfifo pipe; gate never 3> pipe >/dev/null 2>&1 &
        exec 3< pipe; for i in $(seq 1999); do cat <&3 & done >/dev/null 2>&1";
    let ran = sandbox.run(["run", "--require-collected", "--", "sh", "-c", script]);
    assert!(ran.exits(10).text().contains("1968 more processes, past the limit of 32"), "{ran:?}");
    assert_eq!(sandbox.ok(["recent", "--limit", "100"])["count"], 33);
}

#[test]
fn a_process_that_keeps_forking_does_not_pass_unseen() {
    let sandbox = sandbox();
    sandbox.script("hop", r#"if [ -d "$HOME" ] && [ ! -e "$HOME/stop" ]; then hop & fi"#);
    let ran = sandbox.run(["run", "--require-collected", "--", "sh", "-c", "hop >/dev/null 2>&1"]);
    sandbox.write("stop", "");
    ran.exits(10);
}

#[test]
fn a_command_line_that_may_hold_a_prompt_is_not_stored() {
    let sandbox = sandbox();
    sandbox.script("codex", "job other 0");
    let leave = r#"codex exec 'MARMOT' >/dev/null 2>&1 &
        sh -c 'job echo 0; true' "$(cat "$TURN/prompt")" >/dev/null 2>&1 &
        started other echo"#;
    sandbox.claude(leave, "");
    let id = sandbox.run(["delegate", "--harness", "claude", "--detach", "Feed the WOMBAT."]).id();
    let names = column(&sandbox.wait_for_end(&id)["uncollected_children"], "name");
    assert_eq!(names.len(), 2, "{names:?}");
    for (path, bytes) in sandbox.state() {
        let text = String::from_utf8_lossy(&bytes);
        assert!(!text.contains("MARMOT") && !text.contains("WOMBAT"), "{}", path.display());
    }
}
