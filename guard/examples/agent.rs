//! An agent CLI that guards its own exit. Its "model" is a shell script, which gets each turn's
//! prompt as `$1` and answers on stdout.
//!
//! If the script launches work and forgets it, the guard grants an extra turn. This program holds
//! that turn until the children end, collects them through the library, and gives their results to
//! the script on stdin.
//!
//! ```sh
//! export AGENTCTL_JOURNAL=/tmp/demo/journal.redb
//! cargo run --example agent -- '[ "$1" = go ] && agentctl run --detach -- date || cat' go
//! ```

use std::error::Error;
use std::io::{self, Write};
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{env, thread};

use agentctl_guard::{
    Children, Delivery, Ended, Held, Journal, Launch, Outcome, Turn, Wait, children,
};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn main() -> Result<()> {
    let arguments: Vec<String> = env::args().skip(1).collect();
    let ([script, prompt], Some(journal)) = (&arguments[..], env::var_os("AGENTCTL_JOURNAL"))
    else {
        return Err("usage: AGENTCTL_JOURNAL=PATH agent SCRIPT PROMPT".into());
    };
    let mut launch = Launch::new("example-agent", "an example");
    if let Ok(parent) = env::var("AGENTCTL_EXECUTION_ID") {
        launch = launch.child_of(parent.parse()?);
    }
    let journal = Journal::at(journal);
    let turn = launch.begin(journal.clone())?;
    converse(&journal, turn, script, prompt, Vec::new(), &mut io::stdout())
}

/// Runs a turn, and the extra one if the guard grants it.
fn converse(
    journal: &Journal,
    turn: Turn,
    script: &str,
    prompt: &str,
    deliveries: Vec<Delivery>,
    user: &mut impl Write,
) -> Result<()> {
    let mut command = Command::new("/bin/sh");
    command.args(["-c", script, "model", prompt]).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut model = turn.adopt(&mut command).spawn()?;
    let input = model.stdin.take().ok_or("the model has no stdin")?;
    // A model that does not take its input leaves the children uncollected.
    let shown = thread::spawn(move || show(deliveries, input).is_ok());
    let reply = model.wait_with_output()?;
    let _ = shown.join();
    let outcome = match reply.status.success() {
        true => Outcome::completed(reply.stdout.as_slice()),
        false => Outcome::failed(reply.status.to_string()),
    };
    let ended = end(turn, outcome)?;

    user.write_all(&reply.stdout)?;
    user.flush()?;
    ended.receipt.acknowledge()?;

    match (ended.claim.map(|claim| claim.hold(Duration::from_hours(1))), ended.children) {
        (Some(Held::Skipped(receipt)), _) => Ok(receipt.acknowledge()?),
        (Some(Held::Due(claim)), _) => {
            let (turn, reminder) = claim.spend("agentctl")?;
            let deliveries = collect_children(journal, &turn)?;
            converse(journal, turn, script, &reminder, deliveries, user)
        }
        (None, Children::Accounted) => Ok(()),
        (None, children) => Err(format!("run `agentctl inbox`: {children:?}").into()),
    }
}

/// Waits for every open child of the turn's session, except a service, which would never end.
fn collect_children(journal: &Journal, turn: &Turn) -> Result<Vec<Delivery>> {
    let mut deliveries = Vec::new();
    for child in children(journal, turn.id())?.iter().filter(|child| !child.is_running_service()) {
        let wait = Wait::new(journal).on_behalf_of(turn.id()).follow(false);
        deliveries
            .push(wait.timeout(turn.time_left().unwrap_or(Duration::MAX)).collect(child.id())?);
    }
    Ok(deliveries)
}

/// Each result is acknowledged only after it has been written to the model.
fn show(deliveries: Vec<Delivery>, mut model: impl Write) -> Result<()> {
    for delivery in deliveries {
        for result in delivery.results() {
            writeln!(model, "{} {}:", result.name(), result.state())?;
            model.write_all(result.answer())?;
        }
        delivery.acknowledge()?;
    }
    Ok(())
}

/// A failed commit keeps the outcome, so it is worth a few more tries.
fn end(turn: Turn, outcome: Outcome) -> Result<Ended> {
    let mut attempt = turn.end(outcome);
    for _ in 0..3 {
        attempt = attempt.or_else(|uncommitted| {
            thread::sleep(Duration::from_secs(1));
            uncommitted.retry()
        });
    }
    Ok(attempt?)
}

#[test]
fn a_forgetful_agent_is_reminded_once_and_gets_its_childs_result() -> Result<()> {
    let directory = tempfile::tempdir()?;
    let journal = Journal::at(directory.path().join("journal.redb"));
    let turn = Launch::new("example-agent", "parent").begin(journal.clone())?;
    let child = Launch::new("example-agent", "child").child_of(turn.id()).begin(journal.clone())?;
    let child = child.end(Outcome::completed("40 tests passed\n"))?.receipt.id();
    let (first_turn, mut heard) = (turn.id(), Vec::new());

    converse(
        &journal,
        turn,
        r#"echo "$AGENTCTL_EXECUTION_ID heard: $1"; cat"#,
        "go",
        Vec::new(),
        &mut heard,
    )?;

    let heard = String::from_utf8(heard)?;
    assert!(heard.starts_with(&format!("{first_turn} heard: go\n")), "{heard}");
    assert_eq!(heard.matches(" heard: ").count(), 2, "{heard}");
    assert!(heard.contains(&format!("await {child} --follow --output brief")), "{heard}");
    assert!(heard.ends_with("child completed:\n40 tests passed\n"), "{heard}");
    assert_eq!(agentctl_guard::inbox(&journal, &Default::default())?.total, 0);
    Ok(())
}
