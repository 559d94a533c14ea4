//! What the real CLIs send to the model after `steer`.

use std::sync::{Arc, Condvar, Mutex};
use std::thread;
use std::time::Duration;

use agentctl_testkit::{Conversation, Entry, ModelServer, RealCli, Reply, follow_directives};
use nix::unistd::Pid;
use serde_json::{Value, json};

use crate::sandbox_with;
use crate::support::{PATIENCE, Ran, Sandbox, is_running, wait_for, wait_until};

const MESSAGE: &str =
    "/help go \"left\", see @note.txt /skill:demo and me@note.txt\n  in é $(HOME)";
const NOTE: &str = "the note's text";
const SKILL: &str = "the skill's text";
/// Runs until the gate `end` opens, and says which process it is.
const WORK: &str = "echo $$ > ~/work.pid; gate end";

struct Agent {
    cli: RealCli,
    harness: &'static str,
    sandbox: Sandbox,
    server: ModelServer,
}

impl Agent {
    fn new(cli: RealCli) -> Self {
        Self::with(cli, ModelServer::start(follow_directives))
    }

    fn with(cli: RealCli, server: ModelServer) -> Self {
        let sandbox = sandbox_with(cli, &server);
        sandbox.script("work", WORK);
        sandbox.write("project/note.txt", NOTE);
        for home in [".claude", ".gemini", ".omp/agent", ".config/opencode"] {
            let skill = format!("---\nname: demo\ndescription: A demo.\n---\n{SKILL}\n");
            sandbox.write(&format!("{home}/skills/demo/SKILL.md"), skill);
        }
        Self { cli, harness: cli.harness(), sandbox, server }
    }

    fn delegate(&self, rest: &[&str]) -> String {
        let mut words = vec!["delegate", "--harness", self.harness, "--detach"];
        if self.harness != "acp" {
            let access = if self.cli == RealCli::Codex { "full" } else { "coding" };
            words.extend(["--model", self.cli.model(), "--access", access]);
        }
        self.sandbox.run([&words, rest].concat()).id()
    }

    fn wait_until_it_awaits_a_command(&self, id: &str) {
        wait_until("it waits for a background command", || {
            let status = self.sandbox.ok(["status", id]);
            let is_waiting =
                status["activity"].as_str().is_some_and(|it| it.starts_with("waiting"));
            is_waiting && !states(&status).contains(&"queued")
        });
    }

    fn work_pid(&self) -> Pid {
        wait_for("the command starts", || {
            self.sandbox.read("work.pid").trim().parse().ok().map(Pid::from_raw)
        })
    }

    fn steer(&self, id: &str, rest: &[&str]) -> Ran {
        self.sandbox.run([&["steer", id], rest].concat())
    }

    fn last_request(&self) -> Conversation {
        self.server.conversations().pop().expect("the model was asked")
    }

    /// Collects work that must have delivered each of its messages.
    #[track_caller]
    fn collect(&self, id: &str) -> Value {
        let ended = self.sandbox.ok(["await", id, "--strict"]);
        assert!(states(&ended).iter().all(|state| *state == "delivered"), "{ended}");
        assert!(!states(&ended).is_empty());
        ended
    }

    /// Checks that the last request has `spelling` once, and that no request has an expansion of it.
    #[track_caller]
    fn assert_literal(&self, spelling: &str) {
        let last = self.last_request();
        assert_eq!(occurrences(&last, spelling), 1, "{:#?}", last.entries);
        for request in self.server.conversations() {
            assert!(!request.contains(NOTE) && !request.contains(SKILL), "{:#?}", request.entries);
        }
    }
}

fn states(execution: &Value) -> Vec<&str> {
    let messages = execution["messages"].as_array().into_iter().flatten();
    messages.filter_map(|message| message["state"].as_str()).collect()
}

fn answer(execution: &Value) -> &Value {
    &execution["outcome"]["content"]["text"]
}

fn occurrences(request: &Conversation, text: &str) -> usize {
    request.entries.iter().map(|entry| entry.text().matches(text).count()).sum()
}

/// [`MESSAGE`] as it must stand in a prompt on this CLI's one-way route.
fn escaped_for(cli: RealCli) -> String {
    let at_word_start = MESSAGE.replace(" @", " \\@").replace(" /skill", " \\/skill");
    match cli {
        RealCli::Codex | RealCli::OpenCode1 | RealCli::OpenCode2 => MESSAGE.into(),
        RealCli::Claude | RealCli::Omp | RealCli::OmpNew => at_word_start,
        RealCli::Gemini => at_word_start.replace("me@", "me\\@"),
    }
}

/// A model that keeps running commands until it has the message.
fn works_until_told(conversation: &Conversation) -> Reply {
    if conversation.contains("go \"left\"") {
        Reply::say("Went left.")
    } else {
        Reply::shell("echo $$ > ~/work.pid; sleep 0.2")
    }
}

fn a_message_arrives_within_the_turn(cli: RealCli) {
    let agent = Agent::with(cli, ModelServer::start(works_until_told));
    let id = agent.delegate(&["Begin."]);
    agent.work_pid();

    agent.steer(&id, &[MESSAGE]).success();

    // The model never ends its turn without the message, so no further round can have brought it.
    assert_eq!(answer(&agent.collect(&id)), "Went left.");
    agent.assert_literal(MESSAGE);
    let holds_it = |bytes: &Vec<u8>| memchr::memmem::find(bytes, b"note.txt").is_some();
    assert!(!agent.sandbox.state().values().any(holds_it));
}

fn check_further_round(agent: &Agent, spelling: &str) {
    let id = agent.delegate(&["[[sh work]] [[say First.]] [[say Second.]]"]);
    agent.work_pid();

    let sent = agent.steer(&id, &[MESSAGE]).result();
    assert_eq!(states(&sent), ["queued"]);
    agent.sandbox.open("end");

    let ended = agent.collect(&id);
    assert_eq!(answer(&ended), "First.\n\nSecond.");
    assert_eq!(agent.server.request_count(), 3);
    agent.assert_literal(spelling);
    assert!(agent.last_request().entries.contains(&Entry::Assistant("First.".into())));
    // Over ACP, an agent may report only its last call.
    if agent.harness != "acp" {
        assert_eq!(ended["outcome"]["usage"]["input_tokens"], 300);
    }
}

fn an_interrupt_stops_the_command(cli: RealCli) {
    check_interrupt(&Agent::new(cli));
}

fn check_interrupt(agent: &Agent) {
    let id = agent.delegate(&["The task. [[sh work]] [[sh work]] [[sh work]] [[sh work]]"]);
    let command = agent.work_pid();

    agent.steer(&id, &["--interrupt", "Stop that. [[sh gate go-on]] [[say Stopped.]]"]).success();

    let resumed = agent.server.wait_for(PATIENCE, |request| request.contains("Stop that."));
    assert!(!is_running(command), "the model was asked while the command ran");
    assert!(resumed.contains("The task."), "{:#?}", resumed.entries);
    agent.sandbox.open("go-on");
    let ended = agent.collect(&id);
    assert_eq!((answer(&ended), &ended["id"]), (&json!("Stopped."), &json!(id)));
    assert_eq!(occurrences(&agent.last_request(), "Stop that."), 1);
}

fn an_interrupt_ends_a_first_request_that_hangs(cli: RealCli) {
    let agent = Agent::new(cli);
    let id = agent.delegate(&["The task. [[hang]]"]);
    agent.server.wait_for(PATIENCE, |request| request.contains("The task."));

    agent.steer(&id, &["Earlier."]).success();
    agent.steer(&id, &["--interrupt", &format!("{MESSAGE} [[say Awake.]]")]).success();

    assert_eq!(answer(&agent.collect(&id)), "Awake.");
    agent.assert_literal(MESSAGE);
    agent.assert_literal("The task.");
    agent.assert_literal("Earlier.");
}

fn a_message_ends_the_wait_for_a_background_command(cli: RealCli) {
    let agent = Agent::new(cli);
    let id = agent.delegate(&["[[bg work]] [[say Started.]]"]);
    agent.wait_until_it_awaits_a_command(&id);

    agent.steer(&id, &["Meanwhile. [[say Heard.]]"]).success();

    agent.wait_until_it_awaits_a_command(&id);
    assert_eq!(occurrences(&agent.last_request(), "Meanwhile."), 1);
    assert!(is_running(agent.work_pid()));
    agent.sandbox.open("end");
    let ended = agent.sandbox.wait_for_end(&id);
    assert_eq!((&ended["state"], states(&ended)), (&json!("completed"), vec!["delivered"]));
    let answer = agent.sandbox.run(["result", &id, "--content"]).text();
    assert!(answer.starts_with("Started.\n\nHeard."), "{answer}");
}

/// Each turn's last reply is held back until its messages set off, so they meet the turn's end.
fn no_message_is_lost_in_a_race_with_the_turns_end(cli: RealCli) {
    const TURNS: u32 = 5;
    const MESSAGES_PER_TURN: u32 = 10;
    let released = Arc::new((Mutex::new(0), Condvar::new()));
    let server = ModelServer::start({
        let released = Arc::clone(&released);
        move |request| {
            let turn = (0..TURNS).find(|turn| request.contains(&format!("Turn {turn}.")));
            let is_held = |count: &mut u32| turn.is_some_and(|turn| turn >= *count);
            drop(released.1.wait_timeout_while(released.0.lock().unwrap(), PATIENCE, is_held));
            Reply::say("Done.")
        }
    });
    let agent = Agent::with(cli, server);
    let mut delivered = 0;
    for turn in 0..TURNS {
        let prompt = format!("Turn {turn}.");
        let id = agent.delegate(&[&prompt]);
        agent.server.wait_for(PATIENCE, |request| request.contains(&prompt));

        // These pauses only spread the messages around the end. Nothing is assumed of them.
        let send = |number: u32| {
            thread::sleep(Duration::from_millis(8) * number * (turn + 1));
            let text = format!("Message {turn}-{number}.");
            (agent.steer(&id, &[&text]), text)
        };
        let replies: Vec<_> = thread::scope(|scope| {
            let first = send(0);
            let senders =
                Vec::from_iter((1..MESSAGES_PER_TURN).map(|n| scope.spawn(move || send(n))));
            *released.0.lock().unwrap() += 1;
            released.1.notify_all();
            [first].into_iter().chain(senders.into_iter().map(|it| it.join().unwrap())).collect()
        });

        let collected = agent.sandbox.run(["await", &id]);
        let ended = collected.result();
        let requests = agent.server.conversations();
        let times_seen =
            |text: &str| requests.iter().map(|it| occurrences(it, text)).max().unwrap();
        let mut accepted = 0;
        let mut seen = 0;
        for (reply, text) in &replies {
            if reply.code == 0 {
                assert!(times_seen(text) <= 1, "{text} was delivered twice");
                accepted += 1;
                seen += times_seen(text);
            } else {
                reply.error(8, "execution_ended");
                assert_eq!(times_seen(text), 0, "{text} was refused, and delivered");
            }
        }
        let count = |state| states(&ended).iter().filter(|it| **it == state).count();
        // Codex may put a message in its thread without a receipt, and that one is reported too.
        assert!(count("delivered") <= seen, "{ended}");
        assert_eq!(count("delivered") + count("undelivered"), accepted, "{ended}");
        let is_reported = collected.warnings().contains(&"message_not_delivered".into());
        assert_eq!(is_reported, count("undelivered") > 0);
        println!("turn {turn}: {accepted} accepted, {seen} delivered");
        delivered += seen;
    }
    assert!(delivered >= TURNS as usize, "a message that came before the end was not delivered");
}

fn a_message_arrives_in_a_further_round(cli: RealCli) {
    let agent = Agent::new(cli);
    // Claude Code and Codex take their one-way routes behind a script that reads stdin first.
    if matches!(cli, RealCli::Claude | RealCli::Codex) {
        let real = cli.executable().display().to_string();
        agent.sandbox.script(cli.harness(), &format!("cat > ~/prompt; '{real}' \"$@\" < ~/prompt"));
    }
    check_further_round(&agent, &escaped_for(cli));
}

fn queued_work_gets_a_message_after_its_prompt(cli: RealCli) {
    let agent = Agent::new(cli);
    let pool = ["--pool", "one", "--max-parallel", "1"];
    agent.sandbox.ok([&["run", "--detach"], &pool[..], &["--", "gate", "slot"]].concat());
    let id = agent.delegate(&[&pool[..], &["The task."]].concat());

    agent.steer(&id, &[MESSAGE]).success();
    agent.sandbox.open("slot");

    agent.collect(&id);
    assert_eq!(agent.server.request_count(), 1);
    agent.assert_literal(&escaped_for(cli));
    agent.assert_literal("The task.\n\n");
}

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn an_acp_agent_gets_a_message_in_a_further_round_and_can_be_interrupted() {
    let over_acp = || {
        let agent = Agent { harness: "acp", ..Agent::new(RealCli::OpenCode1) };
        let acp = json!({"executable": "opencode", "args": ["acp"]});
        agent.sandbox.config(json!({"profiles": {"default": {"adapters": {"acp": acp}}}}));
        agent
    };
    // Nothing is known of an ACP agent, so its message is escaped as for the most eager CLI.
    check_further_round(&over_acp(), &escaped_for(RealCli::Gemini));
    check_interrupt(&over_acp());
}

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn a_message_that_a_hook_of_claude_refuses_is_reported_and_not_stored() {
    for is_during_wait in [false, true] {
        let agent = Agent::new(RealCli::Claude);
        let veto = agent.sandbox.script("veto", "if grep -q Forbidden; then exit 2; fi");
        let hooks =
            json!({"UserPromptSubmit": [{"hooks": [{"type": "command", "command": veto}]}]});
        agent.sandbox.write("project/.claude/settings.json", json!({"hooks": hooks}).to_string());
        let id = agent.delegate(&[if is_during_wait { "[[bg work]]" } else { "[[sh work]]" }]);
        agent.work_pid();
        if is_during_wait {
            agent.wait_until_it_awaits_a_command(&id);
        }

        agent.steer(&id, &["Forbidden."]).success();
        agent.sandbox.open("end");

        let ended = agent.sandbox.wait_for_end(&id);
        assert!(!agent.last_request().contains("Forbidden."));
        assert_eq!(states(&ended), ["undelivered"]);
        let holds_it = |bytes: &Vec<u8>| memchr::memmem::find(bytes, b"Forbidden.").is_some();
        wait_until("the text is gone", || !agent.sandbox.state().values().any(holds_it));
    }
}

macro_rules! for_each_cli {
    ($($module:ident: $cli:ident),*) => {$(
        mod $module {
            #[test]
            #[ignore = "needs tests/install-clis and tests/offline"]
            fn a_message_arrives_in_a_further_round() {
                super::a_message_arrives_in_a_further_round(super::RealCli::$cli);
            }

            #[test]
            #[ignore = "needs tests/install-clis and tests/offline"]
            fn an_interrupt_stops_the_command() {
                super::an_interrupt_stops_the_command(super::RealCli::$cli);
            }
        }
    )*};
}

macro_rules! for_each_two_way_cli {
    ($($module:ident: $cli:ident),*) => {$(
        mod $module {
            #[test]
            #[ignore = "needs tests/install-clis and tests/offline"]
            fn a_message_arrives_within_the_turn() {
                super::a_message_arrives_within_the_turn(super::RealCli::$cli);
            }

            #[test]
            #[ignore = "needs tests/install-clis and tests/offline"]
            fn queued_work_gets_a_message_after_its_prompt() {
                super::queued_work_gets_a_message_after_its_prompt(super::RealCli::$cli);
            }

            #[test]
            #[ignore = "needs tests/install-clis and tests/offline"]
            fn a_message_ends_the_wait_for_a_background_command() {
                super::a_message_ends_the_wait_for_a_background_command(super::RealCli::$cli);
            }

            #[test]
            #[ignore = "needs tests/install-clis and tests/offline"]
            fn an_interrupt_ends_a_first_request_that_hangs() {
                super::an_interrupt_ends_a_first_request_that_hangs(super::RealCli::$cli);
            }

            #[test]
            #[ignore = "needs tests/install-clis and tests/offline"]
            fn no_message_is_lost_in_a_race_with_the_turns_end() {
                super::no_message_is_lost_in_a_race_with_the_turns_end(super::RealCli::$cli);
            }
        }
    )*};
}

for_each_cli!(
    claude: Claude, codex: Codex, gemini: Gemini, omp: Omp, opencode_1: OpenCode1,
    opencode_2: OpenCode2
);
for_each_two_way_cli!(claude_two_way: Claude, codex_two_way: Codex);
