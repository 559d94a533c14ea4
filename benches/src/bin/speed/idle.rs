//! What an owner and a waiter cost while they have nothing to do.

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::Duration;
use std::{fs, thread};

use agentctl_benches::{Result, Shape};

use crate::home::{Running, figure};
use crate::queue::Queue;
use crate::table::{self, MB};
use crate::{Bench, MILLION};

const IDLE: Duration = Duration::from_secs(10);

pub fn measure(bench: &Bench) -> Result<()> {
    table::begin("Idle");
    idle(bench, "empty", Shape::EMPTY)?;
    idle(bench, "a million executions", MILLION)
}

fn idle(bench: &Bench, age: &str, shape: Shape) -> Result<()> {
    let home = bench.home()?;
    let fixture = bench.fixture(shape)?.copy_to(&home.path("state"))?;
    let (queue, gate) = (Queue::agentctl(&home, fixture.journal.path()), home.close_gate()?);
    let mut waiter = Running(queue.waiter(&queue.launch("gated")?).spawn()?);
    let processes = [("owner", home.owner_at_gate()?), ("waiter", waiter.0.id())];
    // Halfway between two ticks of a one-second timer.
    thread::sleep(Duration::from_millis(1500));
    let before = processes.map(|(_, pid)| (sleeps_by_thread(pid), processor_nanos(pid)));
    thread::sleep(IDLE);

    for ((name, pid), (before, nanos)) in processes.into_iter().zip(before) {
        let (before, after) = (before?, sleeps_by_thread(pid)?);
        let wakes =
            after.iter().map(|(thread, sleeps)| sleeps - before.get(thread).unwrap_or(&0.0));
        let memory = |kind| figure(format!("/proc/{pid}/status"), kind).map(|k| k * 1024.0 / MB);
        let (resident, own) = (memory("VmRSS")?, memory("RssAnon")?);
        let rate = wakes.sum::<f64>() / IDLE.as_secs_f64();
        let busy = (processor_nanos(pid)? - nanos?) / 1e6 / IDLE.as_secs_f64();
        table::judge(
            format!("{name}, {age}: resident (of that, private); wake-ups (processor time)"),
            format!("{resident:.2} MB ({own:.2} MB); {rate:.1} a second ({busy:.2} ms)"),
            "≤ 6 MB; ≤ 1 a second",
            resident <= 6.0 && rate <= 1.0,
        );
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

fn processor_nanos(pid: u32) -> Result<f64> {
    let nanos = |thread: PathBuf| -> Result<f64> {
        let figures = fs::read_to_string(thread.join("schedstat"))?;
        Ok(figures.split(' ').next().unwrap_or_default().parse()?)
    };
    fs::read_dir(format!("/proc/{pid}/task"))?.map(|thread| nanos(thread?.path())).sum()
}
