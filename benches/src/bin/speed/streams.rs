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
/// Memory counts as flat if four times the input raises the peak by no more than this factor.
const FLAT_MEMORY: f64 = 1.25;
/// The journal's file grows by whole pages, and a commit copies some.
const PAGES_OF_ONE_RUN: f64 = 128e3;
/// The most that an activity log holds. Past that, the owner keeps half as much of its end in memory.
const FULL_LOG: f64 = (16 << 20) as f64;
const ANSWER: &str = "TOOL ANSWER";
const GENERIC: &str = concat!(
    r#"{"type":"progress","session_id":"a-session","message":"hello: compiled 212 of 1874 units"}"#,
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
    table::begin(&["Adapter (≥ 1.5 × `jq`; flat memory)", "Small events", "1 MB from each call"]);
    // Source code is the costliest text to parse.
    let source_code = r#"\tprintln!(\"{}\\n\", x);\n"#.repeat(40_000);
    for (adapter, turn, call) in TURNS {
        let lines: Vec<_> = turn.split_inclusive('\n').collect();
        let parts = [0..call.start, call.clone(), call.end..lines.len()];
        let [start, call, end] = parts.map(|part| lines[part].concat());
        let large = call.replace("\"hello", &format!("\"{source_code}hello"));
        let flood = |call| flood(bench, adapter, [&start, call, &end]);
        table::row(&format!("`{adapter}`"), &[flood(&call)?, flood(&large)?]);
    }
    Ok(())
}

/// Times a turn whose middle part, the tool call, is repeated. Returns the table's cell.
fn flood(bench: &Bench, adapter: &str, parts: [&str; 3]) -> Result<String> {
    let home = bench.home()?;
    let (events, state) = (home.path("events"), home.path("state"));
    home.script("agent", r#"cat "$1"; cat /proc/$PPID/status >"$HOME/status""#)?;
    fs::write(home.path("short"), parts.concat())?;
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
    let peak = || figure(home.path("status"), "VmHWM").map(|kibibytes| kibibytes * 1024.0 / MB);
    write_events(&events, parts, STREAM_BYTES / 4)?;
    let quarter_peak = turn(&events).and_then(|_| peak())?;

    write_events(&events, parts, STREAM_BYTES)?;
    let mut jq = home.command(installed("jq")?);
    let (_, jq) = timed(|| run(jq.args(["-c", ".type"]).arg(&events).stdout(Stdio::null())))?;
    let before = disk_bytes(&state)?;
    let ours = turn(&events)?;

    let (rate, ratio) = (STREAM_BYTES as f64 / MB / ours.as_secs_f64(), jq.div_duration_f64(ours));
    let (peak, growth) = (peak()?, disk_bytes(&state)? - before);
    let is_flat = peak <= FLAT_MEMORY * quarter_peak + FULL_LOG / 2.0 / MB
        && growth <= FULL_LOG + PAGES_OF_ONE_RUN;
    let cell = format!("{rate:.0} MB/s, {ratio:.1} ×; {peak:.1} MB; {:.0} KB", growth / 1e3);
    Ok(table::judged(cell, ratio >= 1.5 && is_flat))
}

fn write_events(path: &Path, [start, call, end]: [&str; 3], bytes: usize) -> Result<()> {
    let mut file = BufWriter::new(File::create(path)?);
    file.write_all(start.as_bytes())?;
    (0..bytes / call.len()).try_for_each(|_| file.write_all(call.as_bytes()))?;
    file.write_all(end.as_bytes())?;
    Ok(file.into_inner()?.sync_all()?)
}
