//! Sorts strays into servers and work, and records the work. It may block, so it runs as a job.

use std::collections::BTreeMap;
use std::iter;

use agentctl_journal::internal::{LeftRunning, MAX_LEFT_RUNNING, Stream};

use super::{Adopted, MAX_ADOPTED, Origin, Stray};
use crate::call::Call;
use crate::owner::background;
use crate::owner::machine::Sighting;
use crate::platform::Description;
use crate::platform::strays::{self, Endpoint, ProcessTrees};

/// Any strays after this many are only counted.
const MAX_INSPECTED: usize = 256;

pub(in crate::owner) struct Survey {
    pub(super) origin: Origin,
    /// The orphans, oldest first.
    pub(super) roots: Vec<Description>,
    /// Whether there were new orphans each time that they were listed.
    pub(super) is_growing: bool,
    /// How many more children may be adopted.
    pub(super) room: usize,
}

#[derive(Default)]
pub(in crate::owner) struct Findings {
    pub(super) adopted: Vec<Adopted>,
    pub(super) left_running: Vec<LeftRunning>,
    /// What had to be named instead.
    pub(super) unadopted: Vec<String>,
}

impl Findings {
    pub(super) fn adopt(&mut self, call: &Call, origin: &Origin, name: String, stray: Stray) {
        // A journal that has refused one child would take as long again to refuse the next.
        let adopted =
            if self.unadopted.is_empty() { origin.adopt(call, &name, stray) } else { None };
        match adopted {
            Some(child) => self.adopted.push(child),
            None => self.unadopted.push(name),
        }
    }

    fn count(&mut self, excess: usize) {
        if excess > 0 {
            let count = format!("{excess} more processes, past the limit of {MAX_ADOPTED}");
            self.unadopted.insert(0, count);
        }
    }
}

/// The background commands of a CLI that will not tell its model how they end.
pub(in crate::owner) struct CommandSurvey {
    pub(super) origin: Origin,
    pub(super) room: usize,
}

impl CommandSurvey {
    pub(in crate::owner) fn carry_out(self, call: &Call, commands: Vec<Sighting>) -> Findings {
        let mut findings = Findings::default();
        let excess = commands.len().saturating_sub(self.room);
        for Sighting { command, pid, .. } in commands.into_iter().take(self.room) {
            let name = self.origin.name(&[command.line]);
            findings.adopt(call, &self.origin, name, Stray::reported(command.id, pid));
        }
        findings.count(excess);
        findings
    }
}

/// An orphan with its standard streams.
struct Root<'a> {
    process: &'a Description,
    streams: [Endpoint; 3],
}

impl Root<'_> {
    fn feeds(&self, other: &Self) -> bool {
        matches!(self.streams[1], Endpoint::Channel(Some(_))) && self.streams[1] == other.streams[0]
    }
}

impl Survey {
    pub(in crate::owner) fn carry_out(self, call: &Call) -> Findings {
        let trees = ProcessTrees::read();
        let mut findings = Findings::default();
        let mut excess = self.roots.len().saturating_sub(MAX_INSPECTED);
        for pipeline in pipelines(self.roots.iter().take(MAX_INSPECTED), &trees) {
            let roots: Vec<u32> = pipeline.iter().map(|root| root.process.pid).collect();
            let members: Vec<u32> = roots.iter().flat_map(|&root| trees.tree(root)).collect();
            // A sandbox's first process stays for the sake of the others. It exits with the status
            // of the command that it began with, and its own command line says nothing of theirs.
            let is_sandbox = strays::leads_namespace(roots[0]);
            let inner = if is_sandbox { trees.children(roots[0]).first() } else { None };
            let inner = inner.and_then(|&pid| Description::of(pid));
            let name = self.origin.name(&inner.as_ref().unwrap_or(pipeline[0].process).argv);
            let is_server = matches!(&pipeline[..], [only] if self.serves_the_cli(only))
                || background::is_server(&members);
            if is_server && findings.left_running.len() < MAX_LEFT_RUNNING {
                let server = LeftRunning { command: name, pid: roots[0], ended_with_cli: false };
                findings.left_running.push(server);
                continue;
            }
            if is_server || findings.adopted.len() == self.room {
                excess += roots.len();
                continue;
            }
            let stray = if is_sandbox { Stray::with_no_status(roots) } else { Stray::new(roots) };
            let stray = self.follow_output(call, stray, &members);
            findings.adopt(call, &self.origin, name, stray);
        }
        findings.count(excess);
        if self.is_growing {
            findings.unadopted.insert(0, "processes that keep forking".into());
        }
        findings
    }

    /// Whether it is a server that the agent's CLI spoke to over its stdin and stdout, as MCP and
    /// language servers are. A CLI starts those itself, in its own process group or in a new one. A
    /// command's strays are in the group of the shell that ran the command.
    fn serves_the_cli(&self, Root { process, streams }: &Root<'_>) -> bool {
        let leads_to_cli = |stream: &Endpoint| match stream {
            Endpoint::Channel(Some(identity)) => !self.origin.own_pipes.contains(identity),
            Endpoint::Channel(None) => true,
            Endpoint::File { .. } | Endpoint::Other => false,
        };
        let group = strays::group_of(process.pid);
        self.origin.is_agent
            && streams[..2].iter().all(leads_to_cli)
            && (group == Some(self.origin.leader) || group == Some(process.pid))
    }

    fn follow_output(&self, call: &Call, mut stray: Stray, members: &[u32]) -> Stray {
        for [_, stdout, stderr] in members.iter().copied().map(strays::standard_streams) {
            for (stream, endpoint) in [(Stream::Stdout, stdout), (Stream::Stderr, stderr)] {
                match endpoint {
                    Endpoint::Channel(identity) => {
                        stray.prints_to_channel(identity, &self.origin.own_pipes);
                    }
                    Endpoint::File { path, open_as } if self.origin.may_read(call, &path) => {
                        stray.prints_to_file(stream, &open_as);
                    }
                    Endpoint::File { .. } | Endpoint::Other => {}
                }
            }
        }
        stray
    }
}

/// The parts of a pipeline are orphaned one by one when their shell ends, and are one piece of work.
/// Each list begins with the part that no other feeds.
///
/// Separate jobs may feed one reader, as after `exec > >(tee log)`. That reader then goes with only
/// one of them. A server comes first, because the reader will last as long as the server does.
fn pipelines<'a>(
    processes: impl Iterator<Item = &'a Description>,
    trees: &ProcessTrees,
) -> Vec<Vec<Root<'a>>> {
    let root =
        |process: &'a Description| Root { process, streams: strays::standard_streams(process.pid) };
    let roots: Vec<Root<'_>> = processes.map(root).collect();
    let feeder_of = |reader: &Root<'_>| {
        let feeders: Vec<usize> = (0..roots.len()).filter(|&at| roots[at].feeds(reader)).collect();
        let is_server = |at: &&usize| background::is_server(&trees.tree(roots[**at].process.pid));
        let server = if feeders.len() > 1 { feeders.iter().find(is_server) } else { None };
        server.or(feeders.first()).copied()
    };
    let feeders: Vec<Option<usize>> = roots.iter().map(feeder_of).collect();
    let mut pipelines: BTreeMap<usize, Vec<Root<'_>>> = BTreeMap::new();
    for (at, root) in roots.into_iter().enumerate() {
        // Two processes can feed each other, so the walk is bounded.
        let upstream = iter::successors(Some(at), |&at| feeders[at]).take(feeders.len());
        let head = upstream.last().unwrap_or(at);
        let pipeline = pipelines.entry(head).or_default();
        pipeline.insert(if head == at { 0 } else { pipeline.len() }, root);
    }
    pipelines.into_values().collect()
}
