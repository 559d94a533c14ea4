//! Collected means received: whatever is acknowledged has been in a request to the model.

use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Duration;

use agentctl_harness::AgentCli;
use agentctl_testkit::{
    Conversation, ModelServer, NO_MORE_OFFERS, RealCli, follow_offers, long_text,
};
use serde_json::Value;

use crate::sandbox_with;
use crate::support::{Sandbox, wait_for, wait_until};

const PARENT: &str = "You are the parent.";

/// A delegated agent whose model answers only once the test has looked at each request.
struct Parent {
    cli: RealCli,
    sandbox: Sandbox,
    requests: Receiver<(Conversation, Sender<()>)>,
    _server: ModelServer,
}

impl Parent {
    fn new(cli: RealCli) -> Self {
        let (requested, requests) = mpsc::channel();
        let server = ModelServer::start(move |conversation| {
            if conversation.contains(PARENT) {
                let (release, released) = mpsc::channel();
                let _ = requested.send((conversation.clone(), release));
                let _ = released.recv();
            }
            follow_offers(conversation)
        });
        Self { cli, sandbox: sandbox_with(cli, &server), requests, _server: server }
    }

    /// Runs the agent to its last answer, and calls `look` while each of its requests waits.
    fn run(&self, directives: &str, mut look: impl FnMut(&Conversation)) -> Value {
        // Under less access, Codex's sandbox would kill the children.
        let access = if self.cli == RealCli::Codex { "full" } else { "coding" };
        let (harness, model) = (self.cli.harness(), self.cli.model());
        let flags = ["--harness", harness, "--model", model, "--access", access];
        let prompt = format!("{PARENT} {directives}");
        let mut running =
            self.sandbox.agentctl([&["delegate"], &flags[..], &[&prompt]].concat()).spawn();
        while let Some((request, _release)) = wait_for("the agent asks or ends", || {
            let request = self.requests.recv_timeout(Duration::from_millis(50)).ok();
            (request.is_some() || running.has_ended()).then_some(request)
        }) {
            look(&request);
        }
        running.finish().result()
    }

    fn children(&self) -> Vec<Value> {
        let recent = self.sandbox.ok(["recent"]);
        let all = recent["executions"].as_array().unwrap().iter();
        all.filter(|it| it["parent_execution_id"].is_string()).cloned().collect()
    }
}

/// A child's name, its launch, and the lines of its result that the model must get.
struct Child {
    name: String,
    launch: String,
    lines: Vec<String>,
}

/// A command that prints `text`.
fn command(parent: &Parent, name: &str, text: String, status: u8) -> Child {
    parent.sandbox.write(name, &text);
    let launch = format!("run --detach --name {name} -- sh -c 'cat ~/{name}; exit {status}'");
    Child { name: name.into(), launch, lines: text.lines().map(String::from).collect() }
}

/// Five results of 4 KB, one of them a failure; an agent's 60 KB; and a log of 1.3 MB.
fn children(parent: &Parent) -> Vec<Child> {
    let mut children = Vec::from_iter((0..5).map(|n| {
        let text = long_text(4000, "This is the end of a long answer.\n");
        let name = format!("part{n}");
        command(parent, &name, text.replace("answer", &name), u8::from(n == 2))
    }));

    let (harness, model) = (parent.cli.harness(), parent.cli.model());
    let (name, end) = ("essay".to_owned(), "That concludes the essay.");
    children.push(Child {
        launch: format!(
            "delegate --detach --name {name} --harness {harness} --model {model} \
             '[[long 60000 {end}]]'"
        ),
        name,
        lines: long_text(60_000, end).lines().map(String::from).collect(),
    });

    let log = long_text(1_300_000, "Verdict: 3 tests failed.\n").replace("answer", "log");
    let mut log = command(parent, "log", log, 0);
    log.lines.drain(..log.lines.len() - 1);
    children.push(log);
    children
}

/// As much as the table of CLIs says that the tool passes on, in as many lines as it allows.
fn at_the_limit(parent: &Parent) -> Child {
    let tool = AgentCli::named(parent.cli.harness()).unwrap().shell_tool.as_ref().unwrap();
    let width = tool.max_lines.map_or(10, |lines| tool.max_bytes / lines);
    let lines = tool.max_lines.unwrap_or(tool.max_bytes / width);
    let full = (0..lines).map(|n| format!("f{n:0>digits$}\n", digits = width - 2)).collect();
    command(parent, "full", full, 0)
}

/// Runs `commands` once the children have ended, and then whatever is offered. `$name` in a command
/// is the ID of that child. Returns the children that were still open after the last of `commands`.
fn collect(parent: &Parent, children: &[Child], commands: &[&str]) -> Vec<String> {
    let launches = children.iter().map(|Child { name, launch, .. }| {
        let id = "grep -o 'exec-[a-z-]*' ~/receipt | head -n 1";
        format!("agentctl {launch} > ~/receipt || cat ~/receipt; echo {name}=$({id}) >> ~/ids\n")
    });
    // Codex's login shell resets `PATH`, and the essay needs the CLI on it.
    let path = parent.sandbox.env.get("PATH".as_ref() as &std::ffi::OsStr).unwrap().display();
    parent.sandbox.script(
        "launch",
        &format!(
            "PATH={path}
{}touch ~/launched",
            launches.collect::<String>()
        ),
    );
    let mut directives = String::from("[[sh launch]]");
    for (n, command) in commands.iter().enumerate() {
        parent.sandbox.script(&format!("step{n}"), &format!(". ~/ids; exec agentctl {command}"));
        directives += &format!(" [[sh step{n}]]");
    }
    directives += " [[sh agentctl await --children --output brief]]";

    // Kept across requests, because some CLIs drop old output from a long conversation.
    let (mut received, mut steps, mut left_open) = (String::new(), 0, Vec::new());
    let mut unreceived: Vec<_> = children.iter().collect();
    let last = parent.run(&directives, |request| {
        if !request.ends_with_shell_result() {
            return;
        }
        wait_until("all children have ended", || {
            parent.sandbox.path("launched").exists()
                && parent.children().iter().all(|child| child["terminal_at"].is_string())
        });
        received += request.last_shell_output();
        assert!(!received.contains("invalid_arguments"), "{}", request.last_shell_output());
        let recorded = parent.children();
        unreceived.retain(|Child { name, lines, .. }| {
            let record = recorded.iter().find(|it| it["name"] == **name).expect(&received);
            let is_open = record["acknowledged_at"].is_null();
            let lost = lines.iter().filter(|_| !is_open).find(|line| !received.contains(*line));
            assert_eq!(
                lost,
                None,
                "{name} is acknowledged after {:?}",
                request.last_shell_output()
            );
            is_open
        });
        if steps == commands.len() {
            left_open = unreceived.iter().map(|child| child.name.clone()).collect();
        }
        steps += 1;
    });

    assert_eq!(unreceived.first().map(|child| &child.name), None, "{last}");
    assert_eq!(last["outcome"]["content"]["text"], NO_MORE_OFFERS);
    assert_eq!(last["followed"], Value::Null, "the offers were enough without a reminder");
    assert_eq!(parent.sandbox.ok(["inbox"])["total"], 0);
    left_open
}

fn gets_every_result_by_following_brief_output(cli: RealCli) {
    let parent = Parent::new(cli);
    assert_eq!(collect(&parent, &children(&parent), &[]).len(), 7);
}

fn keeps_open_what_json_cannot_carry(cli: RealCli) {
    let commands = [
        "await $full --content",
        "await --children --max-bytes 100000000",
        "await $essay",
        "result $log --content",
        "await-any --execution $essay,$log",
        "await $part2",
        "await --children",
        "await --children",
    ];
    let parent = Parent::new(cli);
    let mut children = children(&parent);
    children.push(at_the_limit(&parent));
    let open = collect(&parent, &children, &commands);
    let is_open = |name: &str| open.iter().any(|it| it == name);
    assert!(is_open("essay") && is_open("log") && !is_open("full"), "{open:?}");
    // OMP cuts a long line, and an answer in JSON is one line.
    assert_eq!([is_open("part0"), is_open("part2")], [cli == RealCli::Omp; 2], "{open:?}");
}

macro_rules! clis {
    ($($module:ident: $cli:ident,)+) => {$(
        mod $module {
            #[test]
            #[ignore = "needs tests/install-clis and tests/offline"]
            fn gets_every_result_by_following_brief_output() {
                super::gets_every_result_by_following_brief_output(super::RealCli::$cli);
            }

            #[test]
            #[ignore = "needs tests/install-clis and tests/offline"]
            fn keeps_open_what_json_cannot_carry() {
                super::keeps_open_what_json_cannot_carry(super::RealCli::$cli);
            }
        }
    )+};
}

clis! {
    claude: Claude,
    codex: Codex,
    opencode1: OpenCode1,
    opencode2: OpenCode2,
    omp: Omp,
    gemini: Gemini,
}

/// Codex stops listening to a command after 10 s, and lets it run on.
#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn a_waiter_that_codex_has_abandoned_leaves_the_failure_open() {
    const FAILURE: &str = "the build broke";
    let parent = Parent::new(RealCli::Codex);
    parent.sandbox.script("build", &format!("gate abandoned; echo {FAILURE}; exit 1"));
    let directives = "[[sh agentctl run --detach -- build]] \
                      [[sh agentctl await --children --timeout 90s; touch ~/waited]] [[say Later.]]";

    let mut requests = Vec::new();
    parent.run(directives, |request| {
        requests.push(request.clone());
        if requests.len() == 3 {
            parent.sandbox.open("abandoned");
            wait_until("the waiter ends", || parent.sandbox.path("waited").exists());
            assert_eq!(parent.children()[0]["acknowledged_at"], Value::Null);
        }
    });

    let (last, earlier) = requests.split_last().unwrap();
    assert!(!earlier.iter().any(|request| request.contains(FAILURE)));
    assert!(last.last_shell_output().contains(FAILURE), "{:#?}", last.entries);
    assert_eq!(parent.sandbox.ok(["inbox"])["total"], 0);
}
