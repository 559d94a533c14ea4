//! `--ask` and `answer`, judged by what the model is sent and by what is on disk.

use agentctl_testkit::{ModelServer, RealCli, follow_directives};
use serde_json::{Value, json};

use crate::sandbox_with;
use crate::support::{Sandbox, wait_until};

const CLAUDE: [&str; 4] = ["--harness", "claude", "--model", "sonnet"];
const CODEX: [&str; 2] = ["--harness", "codex"];
const REASON: &str = "Not on a Friday.";

struct Trial {
    sandbox: Sandbox,
    server: ModelServer,
}

impl Trial {
    fn new(cli: RealCli) -> Self {
        let server = ModelServer::start(follow_directives);
        Self { sandbox: sandbox_with(cli, &server), server }
    }

    fn launch(&self, harness: &[&str], flags: &[&str], prompt: &str) -> String {
        self.sandbox.run([&["delegate", "--ask", "--detach", prompt], harness, flags].concat()).id()
    }

    /// Waits for a request that shows `subject`, sees that the model is left alone, and answers it.
    #[track_caller]
    fn answer(&self, id: &str, subject: &str, words: &[&str]) -> Value {
        let asked = self.sandbox.run(["await", id]).error(10, "attention_required");
        let request = asked["details"]["requests"][0].clone();
        assert!(request["summary"].as_str().unwrap().contains(subject), "{request}");
        let turns = self.server.conversations().len();
        self.sandbox.run(["await", id, "--ignore-attention", "--timeout=300ms"]).exits(9);
        assert_eq!(self.server.conversations().len(), turns);
        let name = request["id"].as_str().unwrap();
        self.sandbox.ok([&["answer", id, "--request", name], words].concat());
        request
    }

    /// `run` is the directive that runs a command. The same command is asked for twice, because an
    /// allowance must not outlast its request.
    fn allow_once_and_deny(&self, harness: &[&str], flags: &[&str], run: fn(&str) -> String) {
        let command = "echo ran >> counted";
        let id = self.launch(harness, flags, &run(command).repeat(2));
        self.sandbox.wait_for_requests(&id, 1);
        assert_eq!(self.sandbox.read("project/counted"), "");

        self.answer(&id, command, &["--allow"]);
        self.answer(&id, command, &["--deny", REASON]);

        let result = self.sandbox.run(["await", &id]);
        assert!(result.success().warnings().contains(&"permissions_denied".into()));
        assert_eq!(self.sandbox.read("project/counted"), "ran\n");
        assert!(self.was_told(REASON));
    }

    fn was_told(&self, text: &str) -> bool {
        self.server.conversations().iter().any(|request| request.contains(text))
    }

    fn results(&self) -> String {
        self.server.conversations().last().unwrap().tool_results().collect()
    }
}

fn shell(command: &str) -> String {
    format!("[[sh {command}]]")
}

fn escalated(command: &str) -> String {
    let call =
        json!({"cmd": command, "sandbox_permissions": "require_escalated", "justification": "ls"});
    format!("[[tool exec_command {call}]]")
}

fn questions(titles: &[&str], tool: &str, more: Value) -> String {
    let options = ["pg", "lite"].map(|label| json!({"label": label, "description": "A database"}));
    let question = |(place, title)| {
        let mut question = json!({"question": title, "header": "DB", "options": options});
        for (name, value) in more.as_object().unwrap() {
            question[name] = if name == "id" { json!(format!("q{place}")) } else { value.clone() };
        }
        question
    };
    let questions: Vec<_> = titles.iter().enumerate().map(question).collect();
    format!("[[tool {tool} {} ]]", json!({"questions": questions}))
}

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn claude_runs_what_is_allowed_and_not_what_is_denied() {
    let trial = Trial::new(RealCli::Claude);
    // The user's own rules must not free what `read_only` would refuse.
    let settings = json!({"permissions": {"allow": ["Bash", "Write"]}}).to_string();
    trial.sandbox.write(".claude/settings.json", &settings);

    trial.allow_once_and_deny(&CLAUDE, &["--access", "read_only"], shell);

    assert_eq!(trial.sandbox.read(".claude/settings.json"), settings);
    assert!(!trial.sandbox.path("project/.claude").exists());
}

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn claude_with_coding_access_asks_only_for_more_and_has_its_questions_answered() {
    let trial = Trial::new(RealCli::Claude);
    let outside = trial.sandbox.path("outside.txt");
    let write = format!("[[tool Write {}]]", json!({"file_path": outside, "content": "hello"}));
    let ask =
        questions(&["Which db?", "Which cache?"], "AskUserQuestion", json!({"multiSelect": false}));
    let id =
        trial.launch(&CLAUDE, &["--access", "coding"], &format!("[[sh touch free]]{write}{ask}"));

    assert_eq!(trial.answer(&id, outside.to_str().unwrap(), &["--allow"])["access"], "full");
    let requests = trial.sandbox.wait_for_requests(&id, 2);
    assert_eq!(requests[0]["options"], json!(["pg", "lite"]));
    trial.sandbox.run(["answer", &id, "--request=r2", "--allow"]).error(2, "answer_wrong_kind");
    trial.answer(&id, "Which db?", &["Use @walrus"]);
    trial.answer(&id, "Which cache?", &["Use narwhal"]);

    trial.sandbox.ok(["await", &id, "--strict"]);
    assert!(trial.sandbox.path("project/free").exists());
    assert_eq!(trial.sandbox.read("outside.txt"), "hello");
    assert!(trial.results().contains("Use @walrus") && trial.results().contains("Use narwhal"));
}

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn a_claude_parent_answers_its_childs_question() {
    let trial = Trial::new(RealCli::Claude);
    let ask = questions(&["Which db?"], "AskUserQuestion", json!({"multiSelect": false}));
    trial.sandbox.write("project/task", ask);
    let launch = "agentctl delegate --harness claude --model sonnet --access coding --ask --detach \
                  --prompt-file task";
    let collect = "[[sh agentctl await --children --output brief | tee shown]]";
    let answer = "[[sh grep -e '--request.*YOUR_ANSWER' shown | sed s/YOUR_ANSWER/walrus/ | sh]]";
    let script = format!("[[sh {launch}]]{collect}{answer}[[sh agentctl await --children]]");

    trial
        .sandbox
        .ok([&["delegate", "--access", "coding", "--strict", &script][..], &CLAUDE].concat());

    assert!(trial.sandbox.read("project/shown").contains("Which db?\n1. pg\n2. lite"));
    let conversations = trial.server.conversations();
    let mut of_child = conversations.iter().filter(|it| !it.contains("--prompt-file"));
    assert!(of_child.any(|it| it.tool_results().any(|result| result.contains("walrus"))));
    assert_eq!(trial.sandbox.ok(["inbox"])["total"], 0);
}

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn codex_runs_what_is_allowed_and_not_what_is_denied() {
    let trial = Trial::new(RealCli::Codex);
    let config = trial.sandbox.read(".codex/config.toml");
    assert!(config.contains(r#"approval_policy = "never""#));

    trial.allow_once_and_deny(&CODEX, &["--access", "read_only"], escalated);

    assert_eq!(trial.sandbox.read(".codex/config.toml"), config);
    assert!(!trial.sandbox.path(".codex/rules").exists());
}

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn codex_asks_in_a_later_turn_for_an_edit_a_tool_and_an_answer() {
    let trial = Trial::new(RealCli::Codex);
    // This first turn runs in `exec`, where nothing is ever asked.
    let launch = ["delegate", "--harness", "codex", "--access", "read_only", "Hello."];
    let first = trial.sandbox.agentctl(launch).env("CODEX_API_KEY", "dummy").run().id();
    let patch = "[[sh apply_patch <<'EOF'\n*** Begin Patch\n*** Add File: made.txt\n+hello\n*** End Patch\nEOF]]";
    let tool = format!("[[mcp continue {}]]", json!({"id": "name:nobody", "prompt": "Hello."}));
    let ask = questions(&["Which db?"], "request_user_input", json!({"id": ""}));
    let id = trial
        .sandbox
        .run(["continue", &first, "--ask", "--detach", &format!("{patch}{tool}{ask}")])
        .id();

    assert_eq!(trial.answer(&id, "project/made.txt", &["--allow"])["access"], "coding");
    let call = trial.answer(&id, "name:nobody", &["--allow"]);
    assert!(call["summary"].as_str().unwrap().contains("continue"), "{call}");
    assert_eq!(trial.answer(&id, "Which db?", &["Use walrus"])["options"], json!(["pg", "lite"]));

    trial.sandbox.ok(["await", &id]);
    assert_eq!(trial.sandbox.read("project/made.txt"), "hello\n");
    assert!(trial.results().contains("[agentctl] error") && trial.results().contains("Use walrus"));
}

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn a_question_that_codex_asks_in_passing_is_shown_with_the_result() {
    let trial = Trial::new(RealCli::Codex);
    let config = trial.sandbox.read(".codex/config.toml");
    // Only its default model has this tool.
    trial.sandbox.write(".codex/config.toml", config.replace("model = \"mock-model\"", ""));
    let question = json!({"questions": [{"title": "Which db?", "options": ["pg", "lite"]}]});
    let prompt = format!("[[tool request_user_input_async {question} ]][[say I chose one.]]");

    let result = trial.sandbox.run(["delegate", "--harness", "codex", &prompt]);

    assert_eq!(result.success().warnings(), ["request_unanswered"]);
    let brief = trial.sandbox.run(["await", &result.id(), "--output", "brief"]).text();
    assert!(brief.contains("Which db? (pg / lite)") && brief.contains("I chose one."), "{brief}");
}

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn a_message_waits_for_the_answer_to_a_request_of_claude_and_of_codex() {
    let claude = (RealCli::Claude, &CLAUDE[..], shell as fn(&str) -> String);
    for (cli, harness, run) in [claude, (RealCli::Codex, &CODEX, escalated)] {
        let trial = Trial::new(cli);
        let id = trial.launch(harness, &["--access", "read_only"], &run("touch first"));
        trial.sandbox.wait_for_requests(&id, 1);

        let steered = trial.sandbox.ok(["steer", &id, "Go left."]);
        assert_eq!(steered["state"], "attention");
        trial.answer(&id, "touch first", &["--allow"]);

        let ended = trial.sandbox.ok(["await", &id, "--strict"]);
        assert_eq!(ended["messages"][0]["state"], "delivered");
        assert!(trial.was_told("Go left.") && trial.sandbox.path("project/first").exists());
    }
}

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn an_interrupt_withdraws_the_request_of_claude_and_of_codex() {
    let claude = (RealCli::Claude, &CLAUDE[..], shell as fn(&str) -> String);
    for (cli, harness, run) in [claude, (RealCli::Codex, &CODEX, escalated)] {
        let trial = Trial::new(cli);
        let id = trial.launch(harness, &["--access", "read_only"], &run("touch first"));
        trial.sandbox.wait_for_requests(&id, 1);

        trial.sandbox.ok(["steer", &id, "--interrupt", &run("touch second")]);
        wait_until("it asks again", || {
            trial.sandbox.ok(["status", &id])["requests"][0]["id"] == "r2"
        });
        let late = trial.sandbox.run(["answer", &id, "--request=r1", "--allow"]);
        late.error(8, "request_not_waiting");
        trial.answer(&id, "touch second", &["--allow"]);

        let result = trial.sandbox.run(["await", &id]);
        assert!(!result.success().warnings().contains(&"request_unanswered".into()));
        let exists = |name| trial.sandbox.path("project").join(name).exists();
        assert_eq!(["first", "second"].map(exists), [false, true]);
    }
}

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn claude_and_codex_ask_under_their_own_settings_too() {
    let unknown_program = |command: &str| shell(&format!("sh -c '{command}'"));
    Trial::new(RealCli::Claude).allow_once_and_deny(&CLAUDE, &[], unknown_program);
    Trial::new(RealCli::Codex).allow_once_and_deny(&CODEX, &[], escalated);
}

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn the_subagents_of_claude_and_codex_ask_too() {
    let claude = (RealCli::Claude, &CLAUDE[..], shell("sh -c 'touch made'"));
    for (cli, harness, run) in [claude, (RealCli::Codex, &CODEX, escalated("touch made"))] {
        let trial = Trial::new(cli);
        let id = trial.launch(harness, &[], &format!("[[subagent {run} [[say Over.]]]]"));
        let requests = trial.sandbox.wait_for_requests(&id, 1);
        assert!(requests[0]["summary"].as_str().unwrap().contains("touch made"));
        assert!(!trial.sandbox.path("project/made").exists());

        trial.sandbox.ok(["answer", &id, "--allow"]);

        trial.sandbox.ok(["await", &id]);
        assert!(trial.sandbox.path("project/made").exists());
    }
}

fn over_acp(cli: RealCli) {
    let trial = Trial::new(cli);
    crate::use_over_acp(&trial.sandbox, cli);
    trial.allow_once_and_deny(&["--harness", "acp"], &[], shell);
}

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn gemini_over_acp_runs_what_is_allowed_and_not_what_is_denied() {
    over_acp(RealCli::Gemini);
}

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn omp_over_acp_runs_what_is_allowed_and_not_what_is_denied() {
    over_acp(RealCli::Omp);
}

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn opencode_over_acp_runs_what_is_allowed_and_not_what_is_denied() {
    over_acp(RealCli::OpenCode1);
}
