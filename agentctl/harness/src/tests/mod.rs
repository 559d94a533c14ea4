//! Drives the adapters through the facade, as the owner does.

mod acp;
mod activity;
mod asking;
mod claude_routes;
mod codex_server;
mod launching;
mod limits;
mod messages;
mod outages;
mod properties;
mod recordings;
mod resuming;
mod shortfalls;
mod verdicts;

use std::path::{Path, PathBuf};

use agentctl_journal::internal::{Access, ContentSource, Usage};
use serde_json::{Value, json};

use super::*;

const SUCCESS: ProcessExit = ProcessExit::Code(0);

fn name(text: &str) -> Name {
    text.parse().unwrap()
}

fn words(text: &str) -> Vec<String> {
    text.split_whitespace().map(String::from).collect()
}

fn recipe(harness: &str) -> Recipe {
    Recipe {
        harness: name(harness),
        executable: format!("/bin/{harness}"),
        model: None,
        access: None,
        ask: false,
        args: Vec::new(),
        cwd: "/home/user/project".into(),
        launch_args: Vec::new(),
        resume_args: None,
        check: None,
        store_variables: Default::default(),
    }
}

fn with_access(harness: &str, access: Access) -> Recipe {
    Recipe { access: Some(access), ..recipe(harness) }
}

fn with_args(harness: &str, args: &str) -> Recipe {
    Recipe { args: words(args), ..recipe(harness) }
}

fn declared() -> Recipe {
    Recipe { resume_args: Some(words("--resume {session}")), ..recipe("mine") }
}

fn session(harness: &str, id: &str) -> Session {
    Session::new(name(harness), id.parse().unwrap())
}

/// Starts a turn of a CLI whose every probe succeeds and prints `version`.
fn start_version(turn: &TurnRequest, version: &str) -> Result<PreparedTurn, Failure> {
    let turn = &TurnRequest { clock: outages::clock, ..*turn };
    start(turn, &mut |_| Ok(Probed { exit: SUCCESS, stdout: version.into() }))
}

fn launch(recipe: &Recipe, resume: Option<&Session>) -> PreparedTurn {
    // This Codex is too old for its app server, which `codex_server` tests.
    let version = if recipe.harness.as_str() == "codex" { "0.176.0" } else { "1.19.5" };
    start_version(&TurnRequest::new(recipe, "hello", resume), version).unwrap()
}

#[derive(Debug, PartialEq)]
struct Played {
    /// All but the activity, the watching of commands and the verdict.
    effects: Vec<Effect>,
    activity: Vec<(ActivityKind, String)>,
    ending: Ending,
    session: Option<Session>,
}

impl Played {
    fn answer(&self) -> Option<(&str, ContentSource)> {
        let answer = self.ending.answer.as_ref()?;
        Some((str::from_utf8(&answer.bytes).unwrap(), answer.source))
    }

    /// The answer of a turn that must have completed.
    #[track_caller]
    fn result(&self) -> &str {
        assert_eq!(self.ending.failure, None);
        let (text, source) = self.answer().unwrap();
        assert_eq!(source, ContentSource::Result);
        text
    }

    #[track_caller]
    fn failure(&self) -> &Failure {
        self.ending.failure.as_ref().expect("the turn should have failed")
    }

    fn usage(&self) -> Usage {
        self.ending.usage.unwrap_or_default()
    }
}

fn feed<'a>(
    mut driver: Box<dyn Driver>,
    chunks: impl IntoIterator<Item = &'a [u8]>,
    exit: ProcessExit,
) -> Played {
    let mut effects =
        Vec::from_iter(chunks.into_iter().flat_map(|it| driver.on(Input::Stdout(it))));
    let mut last = driver.on(Input::Exit(exit));
    let Some(Effect::Verdict(verdict)) = last.pop() else { panic!("the verdict must come last") };
    let Verdict { ending, session, .. } = *verdict;
    effects.extend(last.into_iter().filter(|it| matches!(it, Effect::Activity(_))));
    let mut activity = Vec::new();
    effects.retain(|effect| match effect {
        Effect::Activity(Activity { kind, text }) => {
            activity.push((*kind, text.clone()));
            false
        }
        Effect::WatchCommands { .. } | Effect::UnwatchCommands | Effect::Retrying(_) => false,
        _ => true,
    });
    Played { effects, activity, ending, session }
}

fn play(
    recipe: &Recipe,
    resume: Option<&Session>,
    stdout: impl AsRef<[u8]>,
    exit: ProcessExit,
) -> Played {
    feed(launch(recipe, resume).driver, [stdout.as_ref()], exit)
}

fn lines(events: &[Value]) -> String {
    events.iter().map(|event| format!("{event}\n")).collect()
}

/// Plays events that no recording holds, as a new turn that exits 0.
fn play_events(harness: &str, events: &[Value]) -> Played {
    play(&recipe(harness), None, lines(events), SUCCESS)
}

fn streams() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/streams")
}

/// What the CLI printed. Of an ACP conversation, that is the agent's half.
fn recording(path: &str) -> String {
    let text = std::fs::read_to_string(streams().join(path)).unwrap();
    if path.contains("/acp-") { lines(&half(&text, "recv")) } else { text }
}

fn half(conversation: &str, direction: &str) -> Vec<Value> {
    let entries = conversation.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    entries.filter(|entry| entry["dir"] == direction).map(|entry| entry["msg"].clone()).collect()
}

/// The harness that reads a recording.
fn harness_for(path: &str) -> &str {
    if path.contains("/acp-") { "acp" } else { path.split('-').next().unwrap() }
}

fn replay(path: &str, resume: Option<&Session>, status: i32) -> Played {
    play(&recipe(harness_for(path)), resume, recording(path), ProcessExit::Code(status))
}
