//! A control, from the start of the command that sends it to the agent's stdin.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::thread;
use std::time::Duration;

use agentctl_benches::{Result, Shape};

use crate::home::{Home, Running};
use crate::timing::{Race, run, timed};
use crate::yardsticks::Sqlite;
use crate::{Bench, table};

/// Speaks as much of Claude Code's two-way protocol as a message needs. It passes on each line that
/// it reads before it does anything else.
const AGENT: &str = r#"[ "$1" = --version ] && exec echo 2.1.358
exec 3>"$HOME/heard"
while read -r line; do
    printf '%s\n' "$line" >&3
    uuid=${line##*'"uuid":"'}
    echo '{"type":"command_lifecycle","state":"started","command_uuid":"'"${uuid%%'"'*}"'"}'
done"#;
/// Lets the owner record the receipt, which would otherwise slow down the next trial.
const REST: Duration = Duration::from_millis(60);
/// An execution takes 100 messages, and the first round is not counted.
const MOST_ROUNDS: u16 = 99;

pub fn measure(bench: &Bench) -> Result<()> {
    let home = bench.home()?;
    let sqlite = Sqlite::new(&home)?;
    let fixture = bench.fixture(Shape::EMPTY)?.copy_to(&home.path("empty"))?;
    let agentctl = |args: &[&str]| home.agentctl(fixture.journal.path(), args);
    install_agent(&home)?;
    let launch = ["delegate", "--harness", "claude", "--detach", "--name", "agent", "Begin."];
    run(agentctl(&launch).current_dir(home.path("")))?;
    let mut heard = BufReader::new(File::open(home.path("heard"))?);
    heard.read_line(&mut String::new())?;

    let mut race = Race::default();
    let w = sqlite.enter_write(&mut race);
    let steer = race.enter(|| {
        let mut command = agentctl(&["steer", "name:agent", "Go left."]);
        let mut line = String::new();
        let (mut sender, took) = timed(|| {
            let sender = Running(command.stdout(Stdio::null()).spawn()?);
            heard.read_line(&mut line)?;
            Ok(sender)
        })?;
        if !sender.0.wait()?.success() || !line.contains("Go left.") {
            return Err(format!("the agent read {line:?} instead of the message").into());
        }
        thread::sleep(REST);
        Ok(took)
    });
    let medians = race.run(bench.rounds.min(MOST_ROUNDS));
    run(&mut agentctl(&["cancel", "name:agent"]))?;
    let medians = medians?;

    let w = medians.millis(w);
    table::begin(&["Control", "Command's start to the agent's stdin (≤ 3 W)"]);
    table::row("W", &[format!("{w:.2} ms")]);
    table::row("steer", &[table::time_within(medians.millis(steer), 3.0, (w, "W"))]);
    Ok(())
}

/// Only a script that hands over to another program is given the two-way route.
fn install_agent(home: &Home) -> Result<()> {
    home.script("agent", AGENT)?;
    home.script("claude", "real=agent\nexec \"$real\" \"$@\"")?;
    run(home.command("mkfifo").arg(home.path("heard"))).map(drop)
}
