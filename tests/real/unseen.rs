//! Nothing is collected where the model, or the person, does not see it.

use std::io::{BufRead, BufReader, PipeReader, PipeWriter, Write};

use agentctl_testkit::{
    Conversation, ModelServer, RealCli, Reply, follow_directives, processes_in,
};
use nix::sys::signal::{Signal, kill};
use serde_json::{Value, json};

use crate::hooks::{guarded, start};
use crate::sandbox_with;
use crate::support::{Running, Sandbox, wait_until};

const FAILURE: &str = "the build broke";
const COLLECT: &str = "agentctl await --children --output brief";

/// Each CLI's shell tool has its own kind of stdout, and OMP's has its own `head`, `tail` and `grep`.
fn collects_directly_but_not_through_a_filter(cli: RealCli) {
    let server = ModelServer::start(follow_directives);
    let sandbox = sandbox_with(cli, &server);
    sandbox.script("build", &format!("echo {FAILURE}; seq 40; exit 1"));
    sandbox.script(
        "count",
        "echo open $(agentctl children | grep -o '\"count\": *[0-9]*' | tr -dc 0-9)",
    );
    sandbox.script(
        "launch",
        "agentctl run --detach -- build > ~/receipt
         until agentctl children | grep -q '\"terminal_uncollected\": *1'; do sleep 0.1; done",
    );
    let filters = ["| head -n 1", "| tail -20", "| grep FAIL", "2>&1 | tail -n 3"];
    let mut prompt = String::from("[[sh launch]]");
    for filter in filters {
        prompt += &format!(" [[sh {COLLECT} {filter}]] [[sh count]]");
    }
    prompt += &format!(" [[sh {COLLECT}]] [[sh count]] [[sh launch]]");
    prompt += &format!(" [[sh true | cat; cd . && {COLLECT} 2>&1; echo after]] [[sh count]]");
    // Under less access, Codex's sandbox would kill the children.
    let access = if cli == RealCli::Codex { "full" } else { "coding" };
    let flags = ["--harness", cli.harness(), "--model", cli.model(), "--access", access];
    sandbox.ok([&["delegate"], &flags[..], &[&prompt]].concat());

    let last = server.conversations().into_iter().max_by_key(|it| it.entries.len()).unwrap();
    let said: Vec<_> = last.shell_outputs().collect();
    for (n, filter) in filters.iter().enumerate() {
        let (output, count) = (said[1 + 2 * n], said[2 + 2 * n]);
        assert!(count.contains("open 1"), "{filter}: {said:#?}");
        assert!(output.contains("nothing here is marked collected"), "{filter}: {output}");
    }
    for at in [9, 12] {
        assert!(said[at].contains(FAILURE) && said[at + 1].contains("open 0"), "{said:#?}");
    }
}

macro_rules! clis {
    ($($module:ident: $cli:ident,)+) => {$(
        mod $module {
            #[test]
            #[ignore = "needs tests/install-clis and tests/offline"]
            fn collects_directly_but_not_through_a_filter() {
                super::collects_directly_but_not_through_a_filter(super::RealCli::$cli);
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
    omp_new: OmpNew,
    gemini: Gemini,
}

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn claude_code_collects_nothing_behind_a_command_that_has_used_up_its_room() {
    let server = ModelServer::start(follow_directives);
    let sandbox = sandbox_with(RealCli::Claude, &server);
    sandbox.script("build", &format!("echo {FAILURE}"));
    let prompt = format!(
        "[[sh agentctl run --detach -- build]] [[sh seq 9000; {COLLECT}]] [[sh {COLLECT}]]"
    );
    sandbox.ok(["delegate", "--harness", "claude", "--access", "coding", &prompt]);
    let last = server.conversations().pop().unwrap();
    let said: Vec<_> = last.shell_outputs().collect();
    assert!(!said[1].contains(FAILURE) && said[2].contains(FAILURE), "{said:#?}");
}

/// An editor that speaks ACP to OpenCode.
struct Editor {
    _agent: Running,
    input: PipeWriter,
    output: BufReader<PipeReader>,
}

impl Editor {
    fn start(sandbox: &Sandbox, cli: RealCli, args: &[&str]) -> Self {
        let (their_input, input) = std::io::pipe().unwrap();
        let (output, their_output) = std::io::pipe().unwrap();
        let mut call = sandbox.program(cli.executable(), args);
        call.command.stdin(their_input);
        Self { _agent: call.stdout(their_output).spawn(), input, output: BufReader::new(output) }
    }

    fn request(&mut self, method: &str, params: Value) -> Value {
        let request = json!({"jsonrpc": "2.0", "id": "ours", "method": method, "params": params});
        writeln!(self.input, "{request}").unwrap();
        let lines = (&mut self.output).lines().map(Result::unwrap);
        let mut messages = lines.filter_map(|line| line.parse::<Value>().ok());
        let mut response = messages.find(|message| message["id"] == "ours").unwrap();
        assert_eq!(response["error"], Value::Null);
        response["result"].take()
    }
}

/// Obeys any mention of uncollected work, whether it comes as a prompt or as background.
fn obedient(conversation: &Conversation) -> Reply {
    let is_told = conversation.contains(COLLECT);
    match (is_told, conversation.ends_with_shell_result(), conversation.steps_since_last_user()) {
        (true, false, 0) => Reply::shell(COLLECT),
        (false, false, 0) => Reply::shell("agentctl run --detach -- build"),
        _ => Reply::say("Bye."),
    }
}

/// Puts a script in place of the agentctl that the plugin calls, which notes each stop hook's answer.
fn note_stop_hooks(sandbox: &Sandbox) {
    let spy = sandbox.script(
        "spy",
        r#"[ "$2" = stop ] || exec agentctl "$@"
           said=$(agentctl "$@"); echo "answer: $said" >> ~/stops; printf %s "$said""#,
    );
    let plugin = ".config/opencode/plugins/agentctl.js";
    let text = sandbox.read(plugin);
    let line = text.lines().find(|line| line.starts_with("const PROGRAM")).unwrap();
    sandbox.write(plugin, text.replace(line, &format!("const PROGRAM = {spy:?};")));
}

#[track_caller]
fn assert_stop_starts_no_turn(sandbox: &Sandbox) {
    wait_until("the stop hook has answered", || sandbox.read("stops").contains('\n'));
    assert!(!sandbox.read("stops").contains("\"block\""), "{}", sandbox.read("stops"));
    wait_until("the result is in the inbox", || sandbox.ok(["inbox"])["total"] == 1);
}

fn an_editor_collects_only_in_a_turn_that_it_shows(cli: RealCli, args: &[&str]) {
    let server = ModelServer::start(obedient);
    let sandbox = guarded(cli, &server);
    sandbox.script("build", &format!("echo {FAILURE}; exit 1"));
    note_stop_hooks(&sandbox);
    let _servers = Leftovers(&sandbox);
    let mut editor = Editor::start(&sandbox, cli, args);
    editor.request("initialize", json!({"protocolVersion": 1, "clientCapabilities": {}}));
    let place = json!({"cwd": sandbox.path("project"), "mcpServers": []});
    let session = editor.request("session/new", place)["sessionId"].take();
    let prompt = |text| json!({"sessionId": session, "prompt": [{"type": "text", "text": text}]});

    editor.request("session/prompt", prompt("Build it."));
    assert_stop_starts_no_turn(&sandbox);

    editor.request("session/prompt", prompt("And?"));
    let last = server.conversations().pop().unwrap();
    assert!(last.last_shell_output().contains(FAILURE), "{:#?}", last.entries);
    assert_eq!(last.user_texts().count(), 2, "{:#?}", last.entries);
    assert_eq!(sandbox.ok(["inbox"])["total"], 0);
}

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn opencode_1_under_an_editor_collects_only_in_a_turn_that_is_shown() {
    an_editor_collects_only_in_a_turn_that_it_shows(RealCli::OpenCode1, &["--print-logs", "acp"]);
}

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn opencode_2_under_an_editor_collects_only_in_a_turn_that_is_shown() {
    an_editor_collects_only_in_a_turn_that_it_shows(RealCli::OpenCode2, &["acp"]);
}

/// Without `--standalone`, the turn runs in a server that outlives the run.
#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn opencode_2_starts_no_turn_after_a_headless_run() {
    let server = ModelServer::start(obedient);
    let sandbox = guarded(RealCli::OpenCode2, &server);
    let _service = Leftovers(&sandbox);
    sandbox.script("build", &format!("echo {FAILURE}; exit 1"));
    note_stop_hooks(&sandbox);
    start(&sandbox, RealCli::OpenCode2, "run --auto", "Build it.");
    assert_stop_starts_no_turn(&sandbox);
}

/// Ends the servers that OpenCode has started in this home.
struct Leftovers<'a>(&'a Sandbox);

impl Drop for Leftovers<'_> {
    fn drop(&mut self) {
        for process in processes_in(self.0.home()) {
            let _ = kill(process.pid, Signal::SIGKILL);
        }
    }
}
