//! Clocks, process counters and the lines that report them.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
    time::{Duration, Instant},
};

use crate::support::Run;

#[derive(Default)]
pub(crate) struct Samples(Vec<Duration>);

impl Samples {
    pub(crate) fn time<T>(&mut self, work: impl FnOnce() -> T) -> T {
        let start = Instant::now();
        let result = work();
        self.0.push(start.elapsed());
        result
    }

    /// A whole process, from spawn to exit. It must succeed.
    pub(crate) fn time_process(&mut self, mut command: Command) -> String {
        Run::from(self.time(|| command.output().unwrap())).ok()
    }

    /// In milliseconds.
    pub(crate) fn percentile(&mut self, percent: usize) -> f64 {
        self.0.sort();
        self.0[(self.0.len() - 1) * percent / 100].as_secs_f64() * 1e3
    }

    pub(crate) fn report(&mut self, what: &str) -> f64 {
        let (median, tail, runs) = (self.percentile(50), self.percentile(95), self.0.len());
        line(what, &format!("{median:.2} ms (p95 {tail:.2}, {runs} runs)"));
        median
    }
}

pub(crate) fn line(what: &str, figure: &str) {
    println!("  {what:<58} {figure}");
}

/// A figure beside the most that it should be.
pub(crate) fn against_target(what: &str, value: f64, most: f64, unit: &str) {
    let verdict = if value <= most { "met" } else { "MISSED" };
    line(what, &format!("{value:.3}{unit} (target {most}{unit}: {verdict})"));
}

/// A ratio beside the least that it should be.
pub(crate) fn against_least(what: &str, value: f64, least: f64) {
    let verdict = if value >= least { "met" } else { "MISSED" };
    line(what, &format!("{value:.3} (target at least {least}: {verdict})"));
}

pub(crate) fn runtime() -> tokio::runtime::Runtime {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap()
}

pub(crate) fn resident_mib(pid: u64) -> f64 {
    status_mib(pid, "VmRSS:")
}

pub(crate) fn peak_mib(pid: u64) -> f64 {
    status_mib(pid, "VmHWM:")
}

/// Time on a core, summed over the threads that live now.
pub(crate) fn cpu_time(pid: u64) -> Duration {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten();
    let stats =
        threads.filter_map(|thread| fs::read_to_string(thread.path().join("schedstat")).ok());
    Duration::from_nanos(
        stats.map(|stat| stat.split(' ').next().unwrap().parse::<u64>().unwrap()).sum(),
    )
}

/// Runs one of the project's install scripts, and returns the folder that it filled.
pub(crate) fn installed(what: &str) -> PathBuf {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let dir = root.join("target").join(what);
    let status = Command::new(root.join(format!(".ci/install-{what}"))).arg(&dir).status().unwrap();
    assert!(status.success(), "cannot install the {what}");
    dir
}

fn status_mib(pid: u64, field: &str) -> f64 {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let kib = status.lines().find_map(|line| line.strip_prefix(field)).unwrap();
    kib.trim().trim_end_matches(" kB").parse::<f64>().unwrap() / 1024.0
}
