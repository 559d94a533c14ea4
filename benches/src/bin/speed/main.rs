//! Times whole agentctl processes beside sqlite3 and other job queues, on Linux.
//!
//! It prints one table for each question, and marks the figures that miss their target. A wrong
//! answer or a failed command ends the run, so a failure cannot pass for a fast result.

mod checkouts;
mod controls;
mod crowd;
mod home;
mod idle;
mod launches;
mod limits;
mod pool;
mod queue;
mod reads;
mod resume;
mod size;
mod streams;
mod table;
mod timing;
mod yardsticks;

use std::path::PathBuf;
use std::{env, fs};

use agentctl_benches::{Fixture, Result, Shape};
use clap::{Parser, ValueEnum};

use crate::home::Home;

const MILLION: Shape = Shape::histories(500_000);

/// Times agentctl beside sqlite3, and prints each measured value beside its target.
#[derive(Debug, Parser)]
struct Bench {
    /// What to measure [default: everything]
    parts: Vec<Part>,
    /// The binary to measure [default: the one beside this program]
    #[arg(long, value_name = "FILE")]
    agentctl: Option<PathBuf>,
    /// Where generated inputs are kept, and all writing is done. It needs 8 GB, and the first run
    /// writes about 80 GB to it
    #[arg(long, value_name = "DIRECTORY", default_value = "target/speed")]
    cache: PathBuf,
    /// How often a short command is timed
    #[arg(long, value_name = "N", default_value_t = 200, value_parser = clap::value_parser!(u16).range(1..))]
    rounds: u16,
    /// How long the queues are that are resumed
    #[arg(long, value_name = "N,N", value_delimiter = ',', default_value = "100,1000")]
    queued: Vec<usize>,
}

#[derive(Debug, Clone, Copy, ValueEnum)]
enum Part {
    Reads,
    Launches,
    Controls,
    Idle,
    Crowd,
    Pool,
    Resume,
    Git,
    Stream,
    Size,
    Limits,
}

impl Bench {
    fn fixture(&self, shape: Shape) -> Result<Fixture> {
        Fixture::cached(&self.cache, shape)
    }

    fn home(&self) -> Result<Home> {
        let beside = env::current_exe()?.with_file_name("agentctl");
        Home::new(&self.cache, self.agentctl.as_ref().unwrap_or(&beside))
    }
}

fn main() -> Result<()> {
    let mut bench = Bench::parse();
    fs::create_dir_all(&bench.cache)?;
    bench.cache = bench.cache.canonicalize()?;
    for part in if bench.parts.is_empty() { Part::value_variants() } else { &bench.parts } {
        match part {
            Part::Reads => reads::measure(&bench),
            Part::Launches => launches::measure(&bench),
            Part::Controls => controls::measure(&bench),
            Part::Idle => idle::measure(&bench),
            Part::Crowd => crowd::measure(&bench),
            Part::Pool => pool::measure(&bench),
            Part::Resume => resume::measure(&bench),
            Part::Git => checkouts::measure(&bench),
            Part::Stream => streams::measure(&bench),
            Part::Size => size::measure(&bench),
            Part::Limits => limits::measure(&bench),
        }?;
    }
    Ok(())
}
