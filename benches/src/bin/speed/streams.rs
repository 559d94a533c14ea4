//! An owner under a flood of events, in each dialect that comes as a stream.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::ops::Range;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use agentctl_benches::Result;

use crate::Bench;
use crate::home::{disk_bytes, figure, installed};
use crate::table::{self, MB};
use crate::timing::{run, timed};

const STREAM_BYTES: usize = 1_000_000_000;
/// The journal's file grows by whole pages, and a commit copies some.
const PAGES_OF_ONE_RUN: f64 = 128e3;
const ANSWER: &str = "TOOL ANSWER";
const GENERIC: &str = concat!(
    r#"{"type":"progress","session_id":"a-session","message":"compiled 212 of 1874 units"}"#,
    "\n",
    r#"{"type":"result","result":"TOOL ANSWER"}"#,
    "\n",
);

macro_rules! recorded {
    ($cli:literal) => {
        include_str!(concat!("../../../../tests/streams/", $cli, "/tool-call.jsonl"))
    };
}

/// An adapter, a turn that it reads, and which lines of the turn are its one tool call.
const TURNS: [(&str, &str, Range<usize>); 6] = [
    ("claude", recorded!("claude-2.1.358"), 1..4),
    ("codex", recorded!("codex-0.177.3"), 3..6),
    ("opencode", recorded!("opencode-2.2.5"), 0..4),
    ("gemini", recorded!("gemini-0.72.0"), 2..5),
    ("omp", recorded!("omp-18.2.3"), 6..22),
    ("generic-process", GENERIC, 0..1),
];

pub fn measure(bench: &Bench) -> Result<()> {
    table::begin("1 GB of events: rate; the owner's peak; growth on disk");
    for (adapter, turn, call) in TURNS {
        flood(bench, adapter, "", turn, call)?;
    }
    // The costliest text to parse, in an adapter that must parse every line.
    let source_code = r#"\tprintln!(\"{}\\n\", x);\n"#.repeat(40_000);
    let long = GENERIC.replace("compiled", &source_code);
    flood(bench, "generic-process", ", 1 MB lines full of escapes", &long, 0..1)
}

fn flood(
    bench: &Bench,
    adapter: &str,
    remark: &str,
    short: &str,
    call: Range<usize>,
) -> Result<()> {
    let home = bench.home()?;
    let (events, state) = (home.path("events"), home.path("state"));
    write_events(&events, short, call)?;
    home.script("agent", r#"cat "$1"; cat /proc/$PPID/status >"$HOME/status""#)?;
    fs::write(home.path("short"), short)?;
    let turn = |events: &Path| -> Result<Duration> {
        let words = ["run", "--content", "--adapter", adapter, "--", "agent"];
        let mut agentctl = home.agentctl(&state.join("journal.redb"), &words);
        match timed(|| run(agentctl.arg(events)))? {
            (answer, took) if answer == ANSWER => Ok(took),
            (answer, _) => Err(format!("{adapter} answered {answer:.200}").into()),
        }
    };
    // A new journal takes a few commits to gain the spare pages that later ones reuse.
    (0..5).try_for_each(|_| turn(&home.path("short")).map(drop))?;
    let mut jq = home.command(installed("jq")?);
    let (_, jq) = timed(|| run(jq.args(["-c", ".type"]).arg(&events).stdout(Stdio::null())))?;
    let before = disk_bytes(&state)?;
    let ours = turn(&events)?;

    let (rate, ratio) = (STREAM_BYTES as f64 / MB / ours.as_secs_f64(), jq.div_duration_f64(ours));
    let peak = figure(home.path("status"), "VmHWM")? * 1024.0 / MB;
    let growth = disk_bytes(&state)? - before;
    table::judge(
        format!("`{adapter}`{remark}"),
        format!("{rate:.0} MB/s, {ratio:.1} × jq; {peak:.1} MB; {:.0} KB", growth / 1e3),
        format!("≥ 5 × jq; ≤ 80 MB; ≤ {} KB", PAGES_OF_ONE_RUN / 1e3),
        ratio >= 5.0 && peak <= 80.0 && growth <= PAGES_OF_ONE_RUN,
    );
    Ok(())
}

/// The turn, with its tool call made over and over.
fn write_events(path: &Path, turn: &str, call: Range<usize>) -> Result<()> {
    let lines: Vec<_> = turn.split_inclusive('\n').collect();
    let (start, end) = (lines[..call.start].concat(), lines[call.end..].concat());
    let call = lines[call].concat();
    let mut file = BufWriter::new(File::create(path)?);
    file.write_all(start.as_bytes())?;
    (0..STREAM_BYTES / call.len()).try_for_each(|_| file.write_all(call.as_bytes()))?;
    file.write_all(end.as_bytes())?;
    Ok(file.into_inner()?.sync_all()?)
}
