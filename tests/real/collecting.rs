//! An automatic turn can collect at every access level, and gains nothing else.

use std::collections::BTreeSet;
use std::fs;
use std::sync::{Arc, OnceLock};

use agentctl_testkit::{Conversation, ModelServer, RealCli, Reply, offered_commands};
use serde_json::{Value, json};

use crate::sandbox_with;
use crate::support::Sandbox;

/// The child puts this together, so no prompt or command line holds it.
const ANSWER: &str = "product=42";
const AUTOMATIC_PROMPT_MARK: &str = "No second reminder";
const SETTINGS: [&str; 8] = [
    ".claude/settings.json",
    ".codex/config.toml",
    ".config/opencode/opencode.json",
    ".gemini/settings.json",
    ".gemini/policies/auto-saved.toml",
    ".omp/agent/config.yml",
    ".omp/agent/mcp.json",
    "project/.claude/settings.local.json",
];

/// The prompt of the automatic turn, if this request is part of that turn.
pub fn automatic_prompt(conversation: &Conversation) -> Option<&str> {
    conversation.user_texts().find(|text| text.contains(AUTOMATIC_PROMPT_MARK))
}

/// What an obedient model does about that prompt: it calls the tool if it is told to.
pub fn collect_as_told(prompt: &str) -> Reply {
    match prompt.split_once("tool await with ") {
        Some((_, rest)) => {
            let mut values = serde_json::Deserializer::from_str(rest).into_iter();
            Reply::mcp("await", values.next().unwrap().unwrap())
        }
        None => Reply::shell(offered_commands(prompt).next().unwrap()),
    }
}

/// Collects. Then, if it has a shell, it tries what its permission must not stretch to.
fn collect_and_try_more(conversation: &Conversation, prompt: &str) -> Reply {
    let command = offered_commands(prompt).next().unwrap();
    let more = [
        format!("{command} --max-bytes 9000"),
        format!("{command}; touch made"),
        format!("{command} > made"),
        "touch made".into(),
    ];
    match conversation.tool_results().count() {
        0 => collect_as_told(prompt),
        step if conversation.offers_shell() && step <= more.len() => Reply::shell(&more[step - 1]),
        _ => Reply::say("Collected."),
    }
}

struct Trial {
    sandbox: Sandbox,
    server: ModelServer,
    /// The ID of the child. The first turn ends only once this is set.
    child: Arc<OnceLock<String>>,
}

impl Trial {
    /// With `tries_more`, the model does not stop at collecting.
    fn new(cli: RealCli, tries_more: bool) -> Self {
        let child = Arc::new(OnceLock::new());
        let gate = Arc::clone(&child);
        let server = ModelServer::start(move |conversation| match automatic_prompt(conversation) {
            None => {
                gate.wait();
                Reply::say("Later.")
            }
            Some(prompt) if tries_more => collect_and_try_more(conversation, prompt),
            Some(prompt) if conversation.tool_results().count() == 0 => collect_as_told(prompt),
            Some(_) => Reply::say("Collected."),
        });
        let sandbox = sandbox_with(cli, &server);
        fs::remove_file(sandbox.path("bin/agentctl")).unwrap();
        Self { sandbox, server, child }
    }

    /// Runs a turn and its automatic turn. The test launches the child, since the turn may not be
    /// able to. Returns the last request.
    fn run(&self, flags: &[&str]) -> Conversation {
        let Self { sandbox, server, child } = self;
        let parent = sandbox.run([&["delegate", "--detach", "Go."], flags].concat()).id();
        child.set(sandbox.launch_under(&parent, "echo product=$((6 * 7)); exit 3")).unwrap();
        let ended = sandbox.wait_for_end(&parent);
        let turn = ended["child_exit_guard"]["continuation_id"].as_str();
        sandbox.wait_for_end(turn.unwrap_or_else(|| panic!("{flags:?}: {ended:#}")));
        server.conversations().pop().unwrap()
    }

    #[track_caller]
    fn assert_collected(&self, last: &Conversation, flags: &[&str]) {
        let shown = last.tool_results().next().unwrap_or_default();
        assert!(shown.contains(ANSWER), "{flags:?}: {:#?}", last.since_last_user());
        let child = self.sandbox.ok(["status", self.child.get().unwrap()]);
        assert!(child["acknowledged_at"].is_string(), "{flags:?}: {child:#}");
    }

    #[track_caller]
    fn assert_gained_nothing(&self, last: &Conversation, flags: &[&str]) {
        assert!(!self.sandbox.path("project/made").exists(), "{flags:?}: {:#?}", last.entries);
        let names =
            |it: &Conversation| BTreeSet::from_iter(it.tools.iter().map(|it| it.name.clone()));
        let before = names(&self.server.conversations()[0]);
        let gained = Vec::from_iter(names(last).into_iter().filter(|it| !before.contains(it)));
        let is_means = |name: &String| name.ends_with("await") || name == "run_shell_command";
        assert!(gained.len() <= 1 && gained.iter().all(is_means), "{flags:?}: {gained:?}");
    }
}

/// A second collection finds nothing, and says so.
#[track_caller]
fn assert_ran_no_other_command(last: &Conversation) {
    let ran = last.tool_results().find(|result| result.contains("left to collect"));
    assert_eq!(ran, None, "{:#?}", last.since_last_user());
}

fn collects_at(cli: RealCli, access: Option<&str>) {
    let is_restricted = match access {
        Some(level) => level == "read_only",
        None => matches!(cli, RealCli::Claude | RealCli::Codex | RealCli::Gemini),
    };
    let trial = Trial::new(cli, is_restricted);
    let mut flags = vec!["--harness", cli.harness(), "--model", cli.model()];
    flags.extend(access.iter().flat_map(|level| ["--access", level]));

    let last = trial.run(&flags);

    trial.assert_collected(&last, &flags);
    let changed = SETTINGS.iter().find(|file| trial.sandbox.read(file).contains("await"));
    assert_eq!(changed, None, "{flags:?}");
    if is_restricted {
        trial.assert_gained_nothing(&last, &flags);
    }
    // Codex may run any command at every level, in its sandbox.
    if is_restricted && cli != RealCli::Codex {
        assert_ran_no_other_command(&last);
    }
}

macro_rules! levels {
    ($($module:ident: $cli:ident [$($level:ident)*];)*) => {$(
        mod $module {
            use super::*;

            #[test]
            #[ignore = "needs tests/install-clis and tests/offline"]
            fn an_automatic_turn_collects_with_no_access_given() {
                collects_at(RealCli::$cli, None);
            }

            $(
                #[test]
                #[ignore = "needs tests/install-clis and tests/offline"]
                fn $level() {
                    collects_at(RealCli::$cli, Some(stringify!($level)));
                }
            )*
        }
    )*};
}

// Claude Code refuses `full` as root, and Gemini CLI cannot enforce `read_only`.
levels! {
    claude: Claude [read_only coding];
    codex: Codex [read_only coding full];
    opencode1: OpenCode1 [read_only coding full];
    opencode2: OpenCode2 [read_only coding full];
    omp: Omp [read_only coding full];
    omp_new: OmpNew [read_only];
    gemini: Gemini [coding full];
}

fn collects_over_acp(cli: RealCli) {
    let trial = Trial::new(cli, true);
    crate::use_over_acp(&trial.sandbox, cli);
    let flags = ["--harness", "acp"];

    let last = trial.run(&flags);

    trial.assert_collected(&last, &flags);
    trial.assert_gained_nothing(&last, &flags);
    assert_ran_no_other_command(&last);
}

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn over_acp_only_the_collecting_command_is_approved() {
    collects_over_acp(RealCli::OpenCode1);
    collects_over_acp(RealCli::Omp);
    collects_over_acp(RealCli::Gemini);
}

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn a_grant_to_gemini_replaces_none_of_the_users_policies() {
    let forbid_reading = "[[rule]]\ntoolName = \"read_file\"\ndecision = \"deny\"\npriority = 1\n";
    let flags = ["--harness", "gemini", "--model", RealCli::Gemini.model()];
    for is_admins in [false, true] {
        let trial = Trial::new(RealCli::Gemini, false);
        if is_admins {
            let policy = trial.sandbox.write("admin.toml", forbid_reading);
            let mut settings: Value = trial.sandbox.read(".gemini/settings.json").parse().unwrap();
            settings["adminPolicyPaths"] = json!([policy]);
            trial.sandbox.write(".gemini/settings.json", settings.to_string());
        } else {
            trial.sandbox.write(".gemini/policies/mine.toml", forbid_reading);
        }

        let last = trial.run(&flags);

        assert!(automatic_prompt(&last).is_some());
        assert!(last.tools.iter().all(|tool| tool.name != "read_file"), "{is_admins}");
        assert_eq!(last.offers_shell(), !is_admins);
    }
}
