//! The harnesses whose CLIs cannot be installed, played by shell scripts.

use nix::sys::signal::{Signal, kill};
use serde_json::{Value, json};

use crate::support::{Ran, Sandbox, is_running, repository, wait_until};

/// Starts a child and forgets it.
const FORGET: &str = "agentctl run --detach -- echo 42 > /dev/null";
/// Sets `answer` to what the collect commands in `prompt` print.
const COLLECT: &str = r#"printf '%s\n' "$prompt" | grep -- ' --follow --output brief$' | sh > ~/heard
answer=$(tail -n 1 ~/heard)"#;

/// Installs an agent that sets `session` and `answer`, and then runs `report`. In a new turn it
/// forgets a child; given `--resume ID`, it collects it. Each turn adds its flags to `~/calls`.
fn install(sandbox: &Sandbox, program: &str, report: &str) {
    let script = format!(
        r#"
if [ "$1" = --version ]; then cat "$HOME/version"; exit; fi
echo "$*" | head -n 1 >> "$HOME/calls"
session= prompt=$(cat)
while [ $# -gt 0 ]; do
    case $1 in --resume) session=$2 ;; --|--prompt) prompt=$2 ;; esac
    shift
done
if [ -n "$session" ]; then {COLLECT}; else session=first answer=waiting; {FORGET}; fi
{report}"#
    );
    sandbox.script(program, &script);
}

fn delegate(sandbox: &Sandbox, harness: &str, rest: &[&str]) -> Ran {
    sandbox.run([&["delegate", "--harness", harness, "Go"], rest].concat())
}

fn answer(execution: &Value) -> &str {
    execution["outcome"]["content"]["text"].as_str().unwrap()
}

fn recording(path: &str) -> String {
    shlex::try_quote(repository().join("tests/streams").join(path).to_str().unwrap())
        .unwrap()
        .into()
}

#[track_caller]
fn assert_continued(sandbox: &Sandbox, ran: &Ran) {
    let last = ran.result();
    assert_eq!(last["followed"][0]["child_exit_guard"]["auto_continue"], "launched");
    assert_eq!(answer(&last), "42");
    assert_eq!(sandbox.ok(["inbox"])["total"], 0);
}

#[track_caller]
fn assert_only_flagged(sandbox: &Sandbox, ran: &Ran) {
    assert_eq!(ran.result()["child_exit_guard"]["auto_continue"], "unavailable");
    assert_flagged(sandbox, &ran.id());
    sandbox.run(["continue", &ran.id(), "Again"]).error(5, "continue_route_unavailable");
}

#[track_caller]
fn assert_flagged(sandbox: &Sandbox, parent: &str) {
    let inbox = sandbox.ok(["inbox"]);
    let item = inbox["executions"].as_array().unwrap().iter().find(|item| item["id"] == parent);
    assert_eq!(item.unwrap()["reasons"][0]["code"], "uncollected_children");
}

const RESULT: &str =
    r#"printf '{"type":"result","result":"%s","session_id":"%s"}\n' "$answer" "$session""#;

#[test]
fn cursor_is_stopped_after_its_result_and_continued() {
    let sandbox = Sandbox::new();
    // Its result is all that it said, joined with nothing between.
    let report = format!(
        r#"echo $$ >> "$HOME/pids"
say() {{ echo '{{"type":"assistant","message":{{"content":[{{"type":"text","text":"'$1'"}}]}}}}'; }}
say Looking.; say "$answer"; answer=Looking.$answer
{RESULT}; gate never"#
    );
    install(&sandbox, "cursor-agent", &report);

    assert_continued(&sandbox, &delegate(&sandbox, "cursor", &["--access", "coding"]));

    let pids = sandbox.read("pids");
    let running =
        pids.lines().map(|pid| is_running(nix::unistd::Pid::from_raw(pid.parse().unwrap())));
    assert_eq!(Vec::from_iter(running), [false, false]);
    assert!(sandbox.read("calls").contains("--resume first --trust --force\n"));
}

fn zcode(version: &str, report: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("version", version);
    install(&sandbox, "zcode", report);
    sandbox
}

const ZCODE_ANSWERS: &str =
    r#"printf 'ZCode\n{\n  "sessionId": "%s",\n  "response": "%s"\n}\n' "$session" "$answer""#;

#[test]
fn zcode_is_continued_and_names_its_failure_only_on_stderr() {
    let fails = "echo 'Error: no credit (traceId: 7)' >&2; exit 1";
    let sandbox =
        zcode("0.17.0", &format!(r#"[ -n "$answer" ] || {{ {fails}; }}; {ZCODE_ANSWERS}"#));

    let ran = delegate(&sandbox, "zcode", &["--access", "coding"]);

    assert_continued(&sandbox, &ran);
    let error = sandbox.run(["continue", &ran.id(), "Again"]).error(11, "nonzero_exit");
    assert!(error["message"].as_str().unwrap().ends_with(": no credit (traceId: 7)"), "{error}");
}

#[test]
fn zcode_is_not_continued_when_old_or_planning() {
    for (version, mode) in [("0.16.5", "yolo"), ("0.17.0", "plan")] {
        let sandbox = zcode(version, ZCODE_ANSWERS);
        assert_only_flagged(&sandbox, &delegate(&sandbox, "zcode", &["--", "--mode", mode]));
    }
}

/// Speaks ACP, asks before it runs a command, and confirms whichever model is in `~/model`.
fn devin(loads_sessions: bool, confirmed_model: &str) -> Sandbox {
    let script = format!(
        r#"
reply() {{ printf '{{"jsonrpc":"2.0","id":%s,"result":%s}}\n' "$id" "$1"; }}
model() {{ reply '{{"sessionId":"s","configOptions":[{{"id":"model","currentValue":"'$1'"}}]}}'; }}
while read -r line; do
    id=${{line#*'"id":'}}; id=${{id%%,*}}
    case $line in
    *'"initialize"'*) reply '{{"agentCapabilities":{{"loadSession":{loads_sessions}}}}}' ;;
    *'"session/new"'*) model default ;;
    *'"session/load"'*) resumed=yes; model default ;;
    *'"session/set_config_option"'*) model {confirmed_model} ;;
    *'"session/prompt"'*)
        echo '{{"id":"p","method":"session/request_permission","params":{{"toolCall":{{"kind":"execute"}},"options":[{{"optionId":"yes","kind":"allow_once"}}]}}}}'
        read -r permission
        prompt=$(printf %b "$line")
        case $permission,$resumed in
        *'"yes"'*,yes) {COLLECT} ;;
        *'"yes"'*) answer=waiting; {FORGET} ;;
        *) answer=denied ;;
        esac
        echo '{{"method":"session/update","params":{{"update":{{"sessionUpdate":"agent_message_chunk","content":{{"text":"'$answer'"}}}}}}}}'
        reply '{{"stopReason":"end_turn"}}' ;;
    esac
done"#
    );
    let sandbox = Sandbox::new();
    sandbox.script("devin", &script);
    sandbox
}

const CODING_ON_SWE: &[&str] = &["--access", "coding", "--model", "swe"];

#[test]
fn devin_is_continued_only_if_it_loads_sessions() {
    let sandbox = devin(true, "swe");
    assert_continued(&sandbox, &delegate(&sandbox, "devin", CODING_ON_SWE));

    let sandbox = devin(false, "swe");
    assert_only_flagged(&sandbox, &delegate(&sandbox, "devin", CODING_ON_SWE));
}

#[test]
fn devin_gets_no_prompt_on_another_model_and_no_permission_without_access() {
    let sandbox = devin(true, "swe-mini");
    let ran = delegate(&sandbox, "devin", CODING_ON_SWE);
    let failure = &ran.exits(11).json["error"]["details"]["outcome"]["failure"];
    assert!(failure["message"].as_str().unwrap().contains("swe-mini"), "{failure}");

    assert_eq!(answer(&delegate(&sandbox, "devin", &[]).result()), "denied");
    assert_eq!(sandbox.ok(["recent"])["count"], 2, "it started no child");
}

#[test]
fn an_acp_agent_is_asked_to_cancel_before_it_is_signalled() {
    let agent = r#"
trap 'echo TERM >> "$HOME/heard"; exit 1' TERM
while read -r line; do
    case $line in
    *'"initialize"'*) echo '{"id":1,"result":{}}' ;;
    *'"session/new"'*) echo '{"id":2,"result":{"sessionId":"s"}}' ;;
    *'"session/prompt"'*) touch "$HOME/prompted" ;;
    *'"session/cancel"'*)
        echo "$line" >> "$HOME/heard"
        echo '{"id":"p","method":"session/request_permission","params":{"toolCall":{"kind":"execute"},"options":[{"optionId":"yes","kind":"allow_once"}]}}'
        read -r permission; echo "$permission" >> "$HOME/heard" ;;
    esac
done"#;
    for (flags, code) in [(&[][..], "cancelled"), (&["--timeout", "3s"], "deadline_exceeded")] {
        let sandbox = Sandbox::new();
        sandbox.script("devin", agent);
        let id =
            delegate(&sandbox, "devin", &[&["--detach", "--access", "full"], flags].concat()).id();
        wait_until("it has the prompt", || sandbox.path("prompted").exists());
        if flags.is_empty() {
            sandbox.ok(["cancel", &id]);
        }

        let ended = sandbox.run(["await", &id]);

        assert_eq!(ended.json["error"]["details"]["outcome"]["failure"]["code"], code);
        let heard = sandbox.read("heard");
        let heard = heard.lines().map(|line| serde_json::from_str(line).unwrap_or(json!(line)));
        let expected = [
            json!({"jsonrpc": "2.0", "method": "session/cancel", "params": {"sessionId": "s"}}),
            json!({"jsonrpc": "2.0", "id": "p", "result": {"outcome": {"outcome": "cancelled"}}}),
            json!("TERM"),
        ];
        assert_eq!(Vec::from_iter(heard), expected);
    }
}

#[test]
fn an_untrusted_folder_is_named_with_its_remedy() {
    for (harness, extra, refusal, remedy) in [
        ("gemini", &[][..], "exit 55", "`-- --skip-trust`"),
        ("cursor", &[], "echo '⚠ Workspace Trust Required' >&2; exit 1", "`-- --trust`"),
        (
            "devin",
            &["--", "--print"],
            "echo 'Error: Refusing to run in an untrusted workspace: /a' >&2; exit 1",
            "`-- --respect-workspace-trust false`",
        ),
    ] {
        let sandbox = Sandbox::new();
        sandbox.script(if harness == "cursor" { "cursor-agent" } else { harness }, refusal);
        let error = delegate(&sandbox, harness, extra).error(11, "nonzero_exit");
        let message = error["message"].as_str().unwrap();
        assert!(message.contains("does not trust this folder"), "{message}");
        assert!(message.contains(remedy), "{message}");
    }
}

#[test]
fn a_tool_that_devin_refuses_in_print_mode_is_a_warning() {
    let sandbox = Sandbox::new();
    let warning = "warning: rejected a tool call that requires confirmation.";
    sandbox.script("devin", &format!("echo '{warning}' >&2; echo Done."));
    assert_eq!(delegate(&sandbox, "devin", &["--", "--print"]).warnings(), ["permissions_denied"]);
}

#[test]
fn harnesses_without_a_route_leave_evidence_and_an_inbox_item() {
    let hermes = "hermes-0.19.0/success";
    let [stdout, stderr] = ["txt", "stderr"].map(|it| recording(&format!("{hermes}.{it}")));
    for (harness, extra, report) in [
        ("hermes", &[][..], format!("cat {stdout}; cat {stderr} >&2")),
        ("openclaw", &[], format!("cat {}", recording("openclaw-2026.9.6/success.json"))),
        ("devin", &["--", "--print"], "echo FIRST ANSWER".into()),
    ] {
        let sandbox = Sandbox::new();
        install(&sandbox, harness, &report);

        let ran = delegate(&sandbox, harness, extra);

        assert_eq!(answer(&ran.result()).trim_end(), "FIRST ANSWER");
        assert_only_flagged(&sandbox, &ran);
        assert_eq!(sandbox.read("calls").lines().count(), 1);
    }
}

fn declared(report: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    install(&sandbox, "my-agent", report);
    let mine = json!({
        "executable": "my-agent",
        "args": ["new", "{model}"],
        "resume_args": ["again", "{model}", "--resume", "{session}"],
    });
    sandbox.config(json!({"profiles": {"default": {"adapters": {"mine": mine}}}}));
    sandbox
}

#[test]
fn a_declared_harness_is_continued_with_its_resume_arguments() {
    let sandbox = declared(RESULT);
    assert_continued(&sandbox, &delegate(&sandbox, "mine", &["--model", "M", "--", "-x"]));
    assert_eq!(sandbox.read("calls"), "new M -x\nagain M --resume first -x\n");
}

#[test]
fn a_declared_harness_need_name_its_session_only_once() {
    let silent = r#"echo '{"type":"result","result":"'$answer'"}'"#;
    let sandbox =
        declared(&format!(r#"if [ "$answer" = waiting ]; then {RESULT}; else {silent}; fi"#));

    let ran = delegate(&sandbox, "mine", &["--model", "M"]);

    assert_continued(&sandbox, &ran);
    sandbox.ok(["continue", &ran.id(), "echo more # --follow --output brief"]);
    assert_eq!(sandbox.read("calls").matches("--resume first").count(), 2);
}

#[test]
fn a_session_that_is_refused_in_prose_keeps_its_cause_and_the_parent_flagged() {
    let sandbox = Sandbox::new();
    let success = recording("codex-0.177.3/success.jsonl");
    let refuses = "case $* in *resume*) echo 'no rollout found' >&2; exit 1 ;; esac";
    sandbox.script("codex", &format!("{refuses}; {FORGET}; cat {success}"));

    let ran = delegate(&sandbox, "codex", &[]);

    let last = &ran.exits(11).json["error"]["details"];
    let failure = &last["outcome"]["failure"];
    assert_eq!(failure["code"], "nonzero_exit");
    assert_eq!(failure["stderr_tail"], "no rollout found\n");
    assert!(failure["message"].as_str().unwrap().contains("may be gone"), "{failure}");
    assert_flagged(&sandbox, last["auto_continuation_of"].as_str().unwrap());
}

#[test]
fn a_fresh_session_in_disguise_is_stopped_and_the_parent_stays_flagged() {
    let sandbox = declared(RESULT);
    let ignores_resume = format!(
        r#"session=fresh_$$ answer=hello; if [ "$1" = new ]; then {FORGET}; fi; {RESULT}
           if [ "$1" = again ]; then gate never; fi"#
    );
    sandbox.script("my-agent", &ignores_resume);

    let ran = delegate(&sandbox, "mine", &["--model", "M"]);

    let last = &ran.exits(11).json["error"]["details"];
    assert_eq!(last["outcome"]["failure"]["code"], "session_mismatch");
    assert!(!ran.text().contains("fresh_"), "{ran:?}");
    assert_flagged(&sandbox, last["auto_continuation_of"].as_str().unwrap());
}

#[test]
fn what_a_harness_cannot_honour_is_refused_before_anything_is_recorded() {
    let sandbox = Sandbox::new();
    for (harness, rest, diagnostic) in [
        ("gemini", &["--access", "read_only"][..], "access_unenforceable"),
        ("openclaw", &["--access", "coding"], "access_unenforceable"),
        ("zcode", &["--access", "read_only"], "access_unenforceable"),
        ("zcode", &["--model", "glm"], "model_unsupported"),
        ("claude", &["--", "--resume", "other"], "native_argument_reserved"),
        ("claude", &["--model=--dangerously-skip-permissions"], "model_invalid"),
    ] {
        install(&sandbox, harness, RESULT);
        delegate(&sandbox, harness, rest).error(5, diagnostic);
    }
    assert_eq!(sandbox.read("calls"), "");
    assert!(!sandbox.journal_path().exists());
}

#[test]
fn run_reads_a_known_cli_but_never_continues_it() {
    let sandbox = Sandbox::new();
    install(&sandbox, "codex", &format!("cat {}", recording("codex-0.177.3/tool-call.jsonl")));

    let read = sandbox.ok(["run", "--", "codex", "exec", "--json"]);
    assert_eq!((read["adapter"].as_str(), answer(&read)), (Some("codex"), "TOOL ANSWER"));
    assert_eq!(read["outcome"]["usage"]["input_tokens"], 200);
    assert_eq!(read["child_exit_guard"]["auto_continue"], "unavailable");

    let plain = sandbox.ok(["run", "--", "codex", "exec"]);
    assert_eq!(plain["adapter"], "process");
    assert!(answer(&plain).contains("thread.started"));
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs /proc to see the owner's memory")]
fn huge_lines_and_invalid_text_cost_neither_the_answer_nor_much_memory() {
    let sandbox = Sandbox::new();
    let flood = r#"
line() { printf '{"type":"user","content":"'; head -c $1 /dev/zero | tr '\0' x; echo '"}'; }
line 20971520; line 34000000; printf '\377\376\n'
for n in $(seq 4); do line 30000000; done
awk '/^VmHWM/ { print $2 }' /proc/$PPID/status > "$HOME/owner-peak"
echo '{"type":"result","result":"intact"}'"#;
    sandbox.script("claude", flood);

    let ran = delegate(&sandbox, "claude", &[]);

    assert_eq!(answer(&ran.result()), "intact");
    assert_eq!(ran.warnings(), ["output_line_skipped"]);
    let peak_kib: u32 = sandbox.read("owner-peak").trim().parse().unwrap();
    assert!(peak_kib < 80_000, "the owner took {peak_kib} KiB for 170 MB of output");
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "only Linux can enlarge a pipe")]
fn gemini_can_print_a_long_turn_without_waiting_for_its_owner() {
    let sandbox = Sandbox::new();
    let said = json!({"type": "message", "role": "assistant", "content": "x".repeat(900_000)});
    sandbox
        .write("events", format!("{said}\n{}\n", json!({"type": "result", "status": "success"})));
    sandbox.script("gemini", r#"gate print; cat "$HOME/events"; touch "$HOME/printed""#);
    let id = sandbox.run(["delegate", "--harness", "gemini", "--detach", "go"]).id();
    sandbox.wait_for_state(&id, "running");
    let owner = sandbox.owner_pid(&id);

    kill(owner, Signal::SIGSTOP).unwrap();
    sandbox.open("print");
    wait_until("it has printed everything", || sandbox.path("printed").exists());
    kill(owner, Signal::SIGCONT).unwrap();

    assert_eq!(
        sandbox.run(["await", &id, "--content", "--strict"]).success().stdout.len(),
        900_000
    );
}
