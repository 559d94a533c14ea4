//! Many children that start at once, end at once and are collected at once, while readers loop.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, ScopedJoinHandle};
use std::time::Duration;

use agentctl_benches::{Result, Shape};
use serde_json::Value;

use crate::timing::{run, timed};
use crate::{Bench, table};

const CHILDREN: usize = 256;
const READERS: usize = 8;

pub fn measure(bench: &Bench) -> Result<()> {
    let home = bench.home()?;
    let fixture = bench.fixture(Shape::histories(1_200))?.copy_to(&home.path("state"))?;
    let agentctl = |words: &[&str]| -> Result<Value> {
        let mut command = home.agentctl(fixture.journal.path(), words);
        let stdout = run(command.env("AGENTCTL_EXECUTION_ID", fixture.parent.to_string()))?;
        Ok(serde_json::from_str::<Value>(&stdout)?["result"].take())
    };
    let read = |look: &str| match timed(|| agentctl(&[look]))? {
        (result, took) if result["complete"] == true => Ok(took),
        (result, _) => Err(format!("{look} was incomplete: {result}").into()),
    };
    let (gate, over) = (home.close_gate()?, AtomicBool::new(false));
    let (children, reads, took) = thread::scope(|scope| -> Result<_> {
        let looks = ["inbox", "children"].into_iter().cycle().take(READERS);
        let until_over = || (0..).take_while(|_| !over.load(Ordering::Relaxed));
        let readers = looks.map(|look| {
            scope.spawn(move || until_over().map(|_| read(look)).collect::<Vec<Result<Duration>>>())
        });
        let readers: Vec<_> = readers.collect();
        let (children, took) = timed(|| {
            let launch = |_| scope.spawn(|| agentctl(&["run", "--detach", "--", "gated"]));
            let launched = join((0..CHILDREN).map(launch).collect());
            let collect = |child: Result<Value>| {
                scope.spawn(move || agentctl(&["await", child?["id"].as_str().unwrap_or_default()]))
            };
            let waiters = launched.into_iter().map(collect).collect();
            drop(gate);
            Ok(join(waiters))
        })?;
        over.store(true, Ordering::Relaxed);
        Ok((children, join(readers).into_iter().flatten().collect::<Vec<_>>(), took))
    })?;

    // The fixture has an uncollected child of its own.
    let left = agentctl(&["children"])?["count"].as_u64().ok_or("no count")? - 1;
    let slowest = reads.iter().flatten().max().copied().unwrap_or_default();
    table::begin(&["256 children, 8 readers", "Measured"]);
    table::row("Children that failed (0)", &[failures(&children)]);
    table::row("Reads that failed or were incomplete (0)", &[failures(&reads)]);
    table::row("Children left uncollected (0)", &[table::judged(left.to_string(), left == 0)]);
    table::row("First launch to last answer", &[format!("{:.1} s", took.as_secs_f64())]);
    table::row("Slowest read", &[format!("{} ms", slowest.as_millis())]);
    Ok(())
}

fn join<T>(threads: Vec<ScopedJoinHandle<'_, T>>) -> Vec<T> {
    threads.into_iter().map(|thread| thread.join().expect("no thread panics")).collect()
}

fn failures<T>(results: &[Result<T>]) -> String {
    let errors: Vec<_> = results.iter().filter_map(|result| result.as_ref().err()).collect();
    errors.iter().take(3).for_each(|error| eprintln!("{error}"));
    table::judged(format!("{} of {}", errors.len(), results.len()), errors.is_empty())
}
