//! What the real CLIs make of the settings that `setup` writes and `doctor` reads.

use agentctl_testkit::{
    ModelServer, NO_MORE_OFFERS, RealCli, Terminal, Tui, follow_directives, follow_offers,
};

use crate::hooks::{guarded, start, trust_hooks};
use crate::support::{PATIENCE, Sandbox};

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn a_woken_claude_code_collects_without_asking_and_still_asks_before_a_launch() {
    let server = ModelServer::start(follow_offers);
    let sandbox = guarded(RealCli::Claude, &server);
    sandbox.script("multiply", "gate $1; echo product=$((6 * $2)).");
    let argv = ["claude", "--model", "sonnet", "--permission-mode", "manual"];
    let terminal = Terminal::start_with(Tui::Claude, &sandbox.env, &sandbox.path("project"), &argv);
    terminal.sees("for shortcuts");

    terminal.submit(
        "[[sh agentctl run --detach -- multiply first 7 && agentctl run --detach -- multiply last 8]] [[say Later.]]",
    );
    terminal.sees("Do you want to proceed?");
    assert_eq!(sandbox.ok(["recent"])["count"], 0);
    terminal.wait_until("the person's approval is taken", || {
        terminal.press("\r");
        !terminal.screen().contains("Do you want to proceed?")
    });
    terminal.sees_turn_end("Later.");

    // The first wake offers `--ready`, since the other child still runs.
    for (gate, product) in [("first", "product=42."), ("last", "product=48.")] {
        sandbox.open(gate);
        server.wait_for(PATIENCE, |it| it.last_shell_output().contains(product));
        terminal.sees_turn_end(NO_MORE_OFFERS);
    }
    terminal.wait_until("all is collected", || sandbox.ok(["inbox"])["total"] == 0);
}

fn is_healthy(sandbox: &Sandbox, cli: RealCli) -> bool {
    let program = cli.executable();
    let path = std::env::join_paths([&sandbox.path("bin"), program.parent().unwrap()]).unwrap();
    sandbox.agentctl(["doctor", "--timeout", "1m"]).env("PATH", path).run().code == 0
}

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn doctor_agrees_with_each_cli_on_whether_a_project_has_switched_the_guard_off() {
    for (cli, flags, file, switch) in [
        (
            RealCli::Claude,
            "-p --permission-mode dontAsk --allowedTools Bash",
            ".claude/settings.json",
            r#"{"disableAllHooks": true}"#,
        ),
        (
            RealCli::Codex,
            "exec -s danger-full-access",
            ".codex/config.toml",
            "[features]\nhooks = false\n",
        ),
    ] {
        let server = ModelServer::start(follow_directives);
        let sandbox = guarded(cli, &server);
        sandbox.program("git", ["init"]).run().success();
        if cli == RealCli::Codex {
            trust_hooks(&sandbox);
            let trust =
                format!("[projects.{:?}]\ntrust_level = 'trusted'\n", sandbox.path("project"));
            sandbox.write(".codex/config.toml", sandbox.read(".codex/config.toml") + &trust);
        }
        let is_guarded = || {
            start(&sandbox, cli, flags, "[[sh agentctl run --detach -- true]] [[say Later.]]");
            server.conversations().last().unwrap().contains("You are ending your turn")
        };
        assert_eq!([is_guarded(), is_healthy(&sandbox, cli)], [true; 2], "{cli:?}");
        sandbox.write(&format!("project/{file}"), switch);
        assert_eq!([is_guarded(), is_healthy(&sandbox, cli)], [false; 2], "{cli:?}");
    }
}
