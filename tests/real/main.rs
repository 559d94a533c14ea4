//! The real agent CLIs, against the scripted model server.
//!
//! Run `tests/install-clis` once, then `tests/offline cargo test --test real -- --ignored`.

mod adopting;
mod asking;
mod claude_confined;
mod claude_two_way;
mod codex_background;
mod codex_server;
mod collecting;
mod extra_clis;
mod harnesses;
mod holding;
mod hooks;
mod inheriting;
mod limits;
mod main_job;
mod many;
mod mcp;
mod mcp_sandbox;
mod mcp_shell;
mod outages;
mod prompts;
mod received;
mod resuming;
mod sandboxes;
mod settings;
mod ssh;
mod ssh_server;
mod status_line;
mod steering;
mod subagents;
#[path = "../cli/support/mod.rs"]
mod support;
mod terminal;
mod truth;
mod unseen;
mod verifying;
mod waking;

use agentctl_testkit::{ModelServer, RealCli};
use serde_json::{Value, json};

use crate::support::Sandbox;

/// A sandbox in which `cli` is on `PATH` and talks to `server`.
fn sandbox_with(cli: RealCli, server: &ModelServer) -> Sandbox {
    // Not in /tmp, which Codex's own sandbox leaves writable.
    let mut sandbox = Sandbox::within(env!("CARGO_TARGET_TMPDIR").as_ref());
    let environment = cli.configure(sandbox.home(), &server.url());
    let path = [sandbox.path("bin")].into_iter().chain(environment.path);
    let path = std::env::join_paths(path.chain(["/usr/bin".into(), "/bin".into()])).unwrap();
    // Codex runs commands in a login shell, where the system's profile may reset `PATH`.
    sandbox.write(".profile", "PATH=$HOME/bin:$PATH\n");
    let variables = environment.variables.into_iter().map(|(name, value)| (name.into(), value));
    sandbox.env.extend(variables);
    sandbox.env.extend([("PATH".into(), path), ("PWD".into(), sandbox.path("project").into())]);
    sandbox
}

/// Makes `--harness acp` run `cli`, which then asks before each shell command.
fn use_over_acp(sandbox: &Sandbox, cli: RealCli) {
    let args = match cli {
        RealCli::Gemini => json!(["--acp", "-m", cli.model()]),
        RealCli::Omp => json!(["acp", "--model", cli.model()]),
        _ => json!(["acp"]),
    };
    let acp = json!({"executable": cli.harness(), "args": args});
    sandbox.config(json!({"profiles": {"default": {"adapters": {"acp": acp}}}}));
    if cli == RealCli::OpenCode1 {
        // Otherwise it asks for nothing.
        let file = ".config/opencode/opencode.json";
        let mut settings: Value = sandbox.read(file).parse().unwrap();
        settings["permission"] = json!({"bash": "ask"});
        sandbox.write(file, settings.to_string());
    }
}
