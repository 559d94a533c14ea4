//! What it costs to resume a queue whose owners were all killed, beside launching it.

use std::fs;

use agentctl_benches::Result;
use serde_json::Value;

use crate::Bench;
use crate::home::{Home, until};
use crate::queue::Queue;
use crate::table;
use crate::timing::{run, timed};

/// Leaves one byte as proof that it ran.
const COUNTED: &str = r#"printf . >>"$HOME/ran""#;

pub fn measure(bench: &Bench) -> Result<()> {
    table::begin(&["Queued jobs", "To launch them", "`resume --all` (≤ that)"]);
    for &jobs in &bench.queued {
        table::row(&jobs.to_string(), &launch_and_resume(&bench.home()?, jobs)?);
    }
    Ok(())
}

fn launch_and_resume(home: &Home, jobs: usize) -> Result<[String; 2]> {
    home.script("counted", COUNTED)?;
    let journal = home.path("state/journal.redb");
    let gate = home.close_gate()?;
    let mut queue = Queue::agentctl(home, &journal);
    queue.limit(1)?;
    // It keeps the only slot throughout, so that neither figure includes running a job.
    queue.launch("gated")?;
    home.owner_at_gate()?;
    let (ids, launching) = timed(|| (0..jobs).map(|_| queue.launch("counted")).collect())?;
    let ids: Vec<String> = ids;

    let owner_of = |id: &String| -> Result<String> {
        let note = fs::read(home.path("state/journal.redb.d/owners").join(id))?;
        Ok(serde_json::from_slice::<Value>(&note)?["owner"]["pid"].to_string())
    };
    let owners = ids.iter().map(owner_of).collect::<Result<Vec<_>>>()?;
    run(home.command("sh").args(["-c", r#"kill -KILL "$@""#, "sh"]).args(&owners))?;
    let resumed = |reply: &str| {
        serde_json::from_str::<Value>(reply).ok()?["result"]["resumed"].as_array().map(Vec::len)
    };
    until("the owners to die", || {
        let plan = run(&mut home.agentctl(&journal, &["resume", "--all", "--plan"])).ok()?;
        (resumed(&plan) == Some(jobs)).then_some(())
    })?;

    let (reply, resuming) = timed(|| run(&mut home.agentctl(&journal, &["resume", "--all"])))?;
    if resumed(&reply) != Some(jobs) {
        return Err(format!("not all {jobs} jobs were resumed").into());
    }
    drop(gate);
    let last = ids.last().ok_or("there are no jobs")?;
    run(&mut home.agentctl(&journal, &["await", last, "--follow"]))?;
    if fs::read(home.path("ran"))?.len() != jobs {
        return Err("not every job ran exactly once".into());
    }
    let [launching, resuming] = [launching, resuming].map(|time| time.as_secs_f64());
    let figure = format!("{resuming:.2} s, {:.2} of that", resuming / launching);
    Ok([format!("{launching:.2} s"), table::judged(figure, resuming <= launching)])
}
