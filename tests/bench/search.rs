//! Indexing and querying 1 GB of transcripts, against ripgrep. `SCOUT_BENCH_MB` sets another size.

#[path = "../search/records.rs"]
mod records;

use std::{
    env, fs, thread,
    time::{Duration, Instant},
};

use fastrand::Rng;
use records::{Say, Writer};

use crate::{
    measure::{Samples, against_least, against_target, line, resident_mib},
    support::{Host, Run},
};

const WORDS: usize = 200_000;
const COMMONEST: &str = "the to of and a in is file test error let for that it fn return with this";
/// It is in about one prompt of a thousand, and in the first.
const RARE: &str = "zugzwang";
const FOLDERS: [&str; 3] = [".claude", ".codex", ".pi"];

/// Words whose frequencies follow Zipf's law, among numbers and hashes that never repeat.
struct Language {
    words: Vec<String>,
    random: Rng,
}

pub(crate) fn against_ripgrep() {
    let megabytes = env::var("SCOUT_BENCH_MB").map_or(1000, |size| size.parse().unwrap());
    let (host, mut language) = (Host::new("laptop"), Language::new());
    let files = language.fill(&host, megabytes * 1_000_000);
    line("transcripts", &format!("{megabytes} MB in {files} files"));

    let node = host.node_pid().unwrap();
    let (first, peak) = index_watching_memory(&host, node);
    let size = host.json(&["search", "status"])["nodes"][0]["bytes"].as_f64().unwrap() / 1e6;
    line("first run", &format!("{first:.1?}, to an index of {size:.0} MB"));
    against_target("indexing, peak resident with the node's", peak, 150.0, " MiB");
    let mut again = Samples::default();
    (0..5).for_each(|_| drop(again.time_process(host.command(&["search", "index", "--all"]))));
    let share = again.report("a run with nothing changed") / 10.0 / first.as_secs_f64();
    against_target("that, of the first run", share, 2.0, "%");

    let middling = &language.words[2000];
    for (what, word) in [("rare", RARE), ("middling", middling), ("common", "error")] {
        let (mut scout, mut ripgrep) = (Samples::default(), Samples::default());
        for _ in 0..10 {
            assert!(scout.time_process(host.command(&["search", "query", word])).contains(word));
            // Counting is the least that ranking needs, and spares it the printing.
            let mut rg = host.program("rg");
            rg.args(["--no-ignore", "--count", "--ignore-case", "--fixed-strings", word]);
            rg.args(FOLDERS);
            ripgrep.time_process(rg);
        }
        let ours = scout.report(&format!("scout search query, a {what} word"));
        against_least("ripgrep's time over that", ripgrep.report("rg -ic") / ours, 10.0);
    }
    against_target("the node afterwards, resident", resident_mib(node), 20.0, " MiB");
}

/// The time, and the highest sum of the high-water marks of the node and its children.
fn index_watching_memory(host: &Host, node: u64) -> (Duration, f64) {
    let peak_of = |pid: &str| {
        let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
        let kib = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?;
        kib.trim_matches([' ', '\t', 'k', 'B']).parse::<f64>().ok()
    };
    thread::scope(|scope| {
        let run = scope.spawn(|| {
            let start = Instant::now();
            host.scout(&["search", "index", "--all"]).ok();
            start.elapsed()
        });
        let (mut pids, mut peak) = (vec![node.to_string()], 0.0_f64);
        while !run.is_finished() {
            if pids.len() == 1 {
                let children = host.program("pgrep").args(["-P", &pids[0]]).output().unwrap();
                pids.extend(Run::from(children).stdout.lines().map(String::from));
            }
            peak = peak.max(pids.iter().filter_map(|pid| peak_of(pid)).sum());
            thread::sleep(Duration::from_millis(20));
        }
        assert!(pids.len() > 1, "the indexer was never seen");
        (run.join().unwrap(), peak / 1024.0)
    })
}

impl Language {
    fn new() -> Self {
        let mut random = Rng::with_seed(1);
        let mut words: Vec<_> = COMMONEST.split(' ').map(String::from).collect();
        while words.len() < WORDS {
            let syllables = random.usize(2..=4);
            let mut letter = |of: &[u8]| char::from(of[random.usize(..of.len())]);
            let word = (0..syllables).flat_map(|_| [letter(b"bcdfghklmnprstvw"), letter(b"aeiou")]);
            words.push(word.collect());
        }
        Self { words, random }
    }

    /// Sessions of 20 kB to 10 MB from the last half year. Returns how many.
    fn fill(&mut self, host: &Host, bytes: usize) -> usize {
        let (mut written, mut files) = (0, 0);
        while written < bytes || files < FOLDERS.len() {
            let mut writer = Writer {
                harness: ["claude", "codex", "pi"][files % 3],
                id: format!("{:032x}", self.random.u128(..)),
                cwd: format!("/home/user/dev/project-{}", files % 20),
                at: scout_broker::ids::now() - self.random.u64(1..180 * 24) * 3_600_000,
            };
            let size = (20e3 * 500_f64.powf(self.random.f64())) as usize;
            let mut text = writer.header();
            while text.len() < size.min(bytes / 10) {
                let mut prompt = self.text(5, 100);
                if self.random.usize(..1000) == 0 || written + files == 0 && text.len() < 1000 {
                    prompt += RARE;
                }
                text += &writer.say(Say::User(&prompt));
                for _ in 0..self.random.usize(1..12) {
                    text += &writer.say(Say::Shell(&self.text(3, 60)));
                    text += &writer.say(Say::Output(&self.text(5, 3000)));
                    writer.at += 20_000;
                }
                text += &writer.say(Say::Assistant(&self.text(20, 400)));
            }
            let modified = std::time::UNIX_EPOCH + Duration::from_millis(writer.at);
            let file = fs::File::open(host.write(&writer.file(), &text)).unwrap();
            file.set_modified(modified).unwrap();
            (written, files) = (written + text.len(), files + 1);
        }
        files
    }

    /// Short ones are the most common.
    fn text(&mut self, fewest: usize, most: usize) -> String {
        let count = fewest as f64 * (most as f64 / fewest as f64).powf(self.random.f64());
        let mut text = String::new();
        for _ in 0..count as usize {
            match self.random.usize(..100) {
                0 => text += &format!("{:07x}", self.random.u32(..)),
                1..=4 => text += &self.random.u16(..2000).to_string(),
                _ => text += &self.words[(WORDS as f64).powf(self.random.f64()) as usize - 1],
            }
            text += [" ", " ", " ", " ", " ", ", ", "_", "(", ");\n    ", ".\n"]
                [self.random.usize(..10)];
        }
        text
    }
}
