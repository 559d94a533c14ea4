//! The limits of docs/security.md that are too large or too slow for a test, at their real size.

use std::fs::{self, File};
use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{hint, thread};

use agentctl_benches::{Launcher, Recorder, Result, Shape, session_id};
use agentctl_guard::internal::{Exit, Limits, Offer};
use agentctl_journal::internal::{Ending, now};
use agentctl_journal::{ExecutionId, Journal};
use rustix::fs::{FlockOperation, fcntl_lock};
use serde_json::{Value, json};

use crate::home::{Home, until};
use crate::timing::{run, timed};
use crate::{Bench, table};

const SPINNING_THREADS: usize = 8;
const BURST: usize = 300;
const SESSIONS: usize = 6;

/// A new journal in a home of its own.
struct Site {
    home: Home,
    journal: Journal,
}

/// How a command ended.
struct Seen {
    status: i32,
    json: Value,
    took: Duration,
}

pub fn measure(bench: &Bench) -> Result<()> {
    table::begin(&["At its real size", "Seen"]);
    large_session(&Site::new(bench)?)?;
    large_parent(bench)?;
    for results in [500, 2_000, 8_000] {
        many_results(&Site::new(bench)?, results)?;
    }
    burst(&Site::new(bench)?)?;
    // These only wait, so they run side by side.
    thread::scope(|scope| {
        let waits = [locked_file, held_write_lock, silent_owner, stuck_cancel];
        let waits = waits.map(|wait| scope.spawn(move || wait(&Site::new(bench)?)));
        waits.into_iter().try_for_each(|wait| wait.join().expect("no thread panics"))
    })
}

impl Site {
    fn new(bench: &Bench) -> Result<Self> {
        let home = bench.home()?;
        let journal = Journal::at(home.path("journal.redb"));
        journal.create()?;
        Ok(Self { home, journal })
    }

    /// A command of the `n`th session.
    fn command(&self, n: usize, line: &str) -> Command {
        let mut command = self.home.agentctl(self.journal.path(), &Vec::from_iter(line.split(' ')));
        command.env("AGENTCTL_CALLER_PROVIDER", "claude");
        command.env("AGENTCTL_CALLER_NATIVE_SESSION_ID", session_id(n));
        command
    }

    fn see(&self, line: &str) -> Result<Seen> {
        Seen::of(&mut self.command(0, line))
    }

    /// Runs a command that an answer suggests.
    fn follow(&self, action: &Value) -> Result<Seen> {
        let argv = action["argv"].as_array().ok_or("no command was suggested")?;
        let args: Vec<_> = argv.iter().skip(1).filter_map(Value::as_str).collect();
        Seen::of(&mut self.home.agentctl(self.journal.path(), &args))
    }

    fn stop_hook(&self, n: usize) -> Result<Seen> {
        let input = self.home.path(&format!("stop-{n}"));
        fs::write(&input, json!({"session_id": session_id(n)}).to_string())?;
        Seen::of(self.command(n, "hook stop --provider claude").stdin(File::open(input)?))
    }

    /// Adds work that has ended to the `n`th session.
    fn record(&self, n: usize, count: usize, is_collected: bool) -> Result<()> {
        for first in (0..count).step_by(1_000) {
            Recorder::write(&self.journal, now().before(Duration::from_secs(60)), |record| {
                (first..count.min(first + 1_000)).try_for_each(|_| {
                    let id = record.launch(Launcher::Session(n))?;
                    if is_collected { record.collect(id) } else { record.finish(id).map(drop) }
                })
            })?;
        }
        Ok(())
    }

    /// Runs `during` while the owner of `id` is stopped, and then kills it.
    fn with_owner_stopped<T>(&self, id: ExecutionId, during: impl FnOnce() -> T) -> Result<T> {
        let owner = until("the owner's note", || {
            let note = self.journal.side_files().owner_note(id).ok()?;
            serde_json::from_slice::<Value>(&note).ok()?["owner"]["pid"].as_u64()
        })?;
        let signal =
            |name| run(self.home.command("sh").args(["-c", &format!("kill -{name} {owner}")]));
        signal("STOP")?;
        let result = during();
        signal("KILL").map(|_| result)
    }
}

impl Seen {
    fn of(command: &mut Command) -> Result<Self> {
        let (output, took) = timed(|| Ok(command.output()?))?;
        let json = serde_json::from_slice(&output.stdout).unwrap_or_default();
        Ok(Self { status: output.status.code().ok_or("it was killed")?, json, took })
    }

    /// Prints the row. It is marked unless the document has `value` at `pointer`.
    fn report(&self, name: &str, pointer: &str, value: impl Into<Value>) {
        let (found, seconds) = (self.json.pointer(pointer), self.took.as_secs_f64());
        let field = pointer.rsplit('/').next().unwrap_or_default();
        let shown = found.unwrap_or(&Value::Null);
        let seen = format!("Exit {} after {seconds:.2} s, `{field}: {shown}`", self.status);
        table::row(name, &[table::judged(seen, found == Some(&value.into()))]);
    }

    fn report_error(&self, name: &str, diagnostic_code: &str) {
        self.report(name, "/error/details/diagnostic_code", diagnostic_code);
    }
}

fn large_session(site: &Site) -> Result<()> {
    site.record(0, Limits::default().members as usize - 1, true)?;
    site.record(0, 1, false)?;
    site.see("children")?.report("`children`, of 100,000 members", "/result/count", 1);
    site.stop_hook(0)?.report("Their session's stop hook", "/decision", "block");
    site.record(0, 1, true)?;
    site.record(1, 1, false)?;
    let oversized = site.see("children")?;
    oversized.report_error("`children`, of 100,001", "children_query_incomplete");
    site.stop_hook(1)?.report("Another session's stop hook", "/decision", "block");
    site.see("inbox")?.report("`inbox`", "/result/total", 2);
    site.see("await --children")?.report("`await --children`", "/result/count", 1);

    site.record(0, 1, false)?;
    let plan = site.follow(&oversized.json["error"]["next_actions"][1])?;
    let cleanup = site.follow(&plan.json["next_actions"][0])?;
    cleanup.report("The `data cleanup` that the error suggests", "/result/removed", 100_001);
    site.see("children")?.report("`children`, after it", "/result/count", 1);
    Ok(())
}

fn large_parent(bench: &Bench) -> Result<()> {
    let home = bench.home()?;
    let fixture = bench.fixture(Shape::Wide(100_000))?.copy_to(&home.path("state"))?;
    let offer = Offer::lock(&fixture.journal);
    let mut exit = Exit { offer, ..Exit::new(fixture.parent, Ending::default()) };
    let is_over = AtomicBool::new(false);
    let (committed, took) = thread::scope(|scope| {
        for _ in 0..SPINNING_THREADS {
            scope.spawn(|| {
                while !is_over.load(Ordering::Relaxed) {
                    hint::spin_loop()
                }
            });
        }
        let committed = timed(|| Ok(exit.commit(&fixture.journal, now)?));
        is_over.store(true, Ordering::Relaxed);
        committed
    })?;
    let is_continued = committed.claim.is_some();
    let seen = format!("Continued: {is_continued}, after {:.2} s", took.as_secs_f64());
    let name = "The exit check of 100,001 members, beside 8 spinning threads";
    table::row(name, &[table::judged(seen, is_continued)]);
    Ok(())
}

fn many_results(site: &Site, count: usize) -> Result<()> {
    site.record(0, count, false)?;
    let name = format!("`await --children --max-bytes 100000000`, of {count} results");
    site.see("await --children --max-bytes 100000000")?.report(&name, "/result/count", count);
    Ok(())
}

/// Each session stops twice, while the launches queue for the write lock.
fn burst(site: &Site) -> Result<()> {
    (1..=SESSIONS).try_for_each(|n| site.record(n, 1, false))?;
    let is_reminded = |n| site.stop_hook(n).map(|seen| seen.json["decision"] == "block");
    let owners = |directory: &Path| fs::read_dir(directory).map_or(0, Iterator::count);
    let reminded_once = thread::scope(|scope| -> Result<_> {
        let launch = |_| scope.spawn(|| run(&mut site.command(0, "run -- true")));
        let launches: Vec<_> = (0..BURST).map(launch).collect();
        until("a queue", || {
            (owners(&site.journal.side_files().owners()) > BURST / 4).then_some(())
        })?;
        let stop_twice = |n| scope.spawn(move || Ok(is_reminded(n)? && !is_reminded(n)?));
        let sessions: Vec<_> = (1..=SESSIONS).map(stop_twice).collect();
        launches.into_iter().try_for_each(|it| it.join().expect("no thread panics").map(drop))?;
        sessions
            .into_iter()
            .map(|it| it.join().expect("no thread panics"))
            .collect::<Result<Vec<_>>>()
    })?;
    let count = reminded_once.into_iter().filter(|&once| once).count();
    let seen = table::judged(format!("{count} reminded exactly once"), count == SESSIONS);
    table::row("6 sessions stop twice during a burst of 300 launches", &[seen]);
    Ok(())
}

fn locked_file(site: &Site) -> Result<()> {
    let file = File::options().write(true).open(site.journal.path())?;
    fcntl_lock(&file, FlockOperation::LockExclusive)?;
    site.see("recent")?
        .report_error("A read while another program locks the whole file", "journal_busy");
    Ok(())
}

fn held_write_lock(site: &Site) -> Result<()> {
    let launched = site.journal.write(|_| site.see("run -- true"))?;
    launched.report_error("A wait for the write lock", "journal_busy");
    Ok(())
}

fn silent_owner(site: &Site) -> Result<()> {
    let id = ExecutionId::generate()?;
    // The write lock keeps the owner from answering before it is stopped.
    let launched = site.journal.write(|_| {
        thread::scope(|scope| {
            let launcher = scope.spawn(|| site.see(&format!("run --execution-id {id} -- true")));
            site.with_owner_stopped(id, || launcher.join().expect("no thread panics"))?
        })
    })?;
    launched.report_error("Silence from a starting owner", "launch_receipt_lost");
    Ok(())
}

fn stuck_cancel(site: &Site) -> Result<()> {
    let (id, _gate) = (ExecutionId::generate()?, site.home.close_gate()?);
    run(&mut site.command(0, &format!("run --detach --execution-id {id} -- gated")))?;
    // An owner that is stopped during its commit would hold up the cancel's own write.
    until("the start", || {
        (site.see(&format!("status {id}")).ok()?.json["result"]["state"] == "running").then_some(())
    })?;
    site.journal.write(|_| Result::Ok(()))?;
    let cancelled = site.with_owner_stopped(id, || site.see(&format!("cancel {id}")))??;
    cancelled.report_error("A wait for cancelled work to end", "wait_timeout");
    Ok(())
}
