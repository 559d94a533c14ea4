//! What an owner and a waiter cost while they have nothing to do.

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::Duration;
use std::{fs, thread};

use agentctl_benches::{Result, Shape};

use crate::Bench;
use crate::home::{Running, figure};
use crate::queue::Queue;
use crate::table::{self, MB};

const IDLE: Duration = Duration::from_secs(10);

pub fn measure(bench: &Bench) -> Result<()> {
    let home = bench.home()?;
    let fixture = bench.fixture(Shape::histories(12_000))?;
    let fixture = fixture.copy_to(&home.path("state"))?;
    let (queue, gate) = (Queue::agentctl(&home, fixture.journal.path()), home.close_gate()?);
    let mut waiter = Running(queue.waiter(&queue.launch("gated")?).spawn()?);
    let processes = [("owner", home.owner_at_gate()?), ("waiter", waiter.0.id())];
    // Halfway between two ticks of a one-second timer.
    thread::sleep(Duration::from_millis(1500));
    let before = processes.map(|(_, pid)| sleeps_by_thread(pid));
    thread::sleep(IDLE);

    table::begin("Idle, at 12,000 histories");
    for ((name, pid), before) in processes.into_iter().zip(before) {
        let (before, after) = (before?, sleeps_by_thread(pid)?);
        let wakes =
            after.iter().map(|(thread, sleeps)| sleeps - before.get(thread).unwrap_or(&0.0));
        let memory = |kind| figure(format!("/proc/{pid}/status"), kind).map(|k| k * 1024.0 / MB);
        table::at_most(format!("{name}: resident"), memory("VmRSS")?, 6.0, "MB");
        table::note(format!("{name}: of that, its own"), format!("{:.2} MB", memory("RssAnon")?));
        let rate = wakes.sum::<f64>() / IDLE.as_secs_f64();
        table::at_most(format!("{name}: wake-ups of all threads"), rate, 1.0, "a second");
    }
    drop(gate);
    waiter.0.wait()?;
    Ok(())
}

fn sleeps_by_thread(pid: u32) -> Result<HashMap<PathBuf, f64>> {
    let sleeps = |thread: PathBuf| {
        figure(thread.join("status"), "voluntary_ctxt_switches").map(|sleeps| (thread, sleeps))
    };
    fs::read_dir(format!("/proc/{pid}/task"))?.map(|thread| sleeps(thread?.path())).collect()
}
