//! Mixed load under kills and partitions, for as long as `SCOUT_SOAK` says, such as `20m`.

use std::{
    collections::BTreeMap,
    env, fs,
    time::{Duration, Instant},
};

use fastrand::Rng;

use super::{Lab, Station};
use crate::support::wait_until;

const SHORT_FORM: Duration = Duration::from_secs(20);
const STEPS_PER_ROUND: usize = 60;
/// Caches fill in the first rounds.
const WARM_ROUNDS: usize = 2;
const LOG_AND_ECHO: &str = r#"read -r task; echo "$task" >> ~/runs; echo "did $task""#;

#[derive(Debug)]
struct Footprint {
    resident_kib: u64,
    descriptors: usize,
}

/// The first node is never killed, so that a leak in it would add up.
#[test]
#[ignore = "needs root and network namespaces"]
fn mixed_load_loses_nothing_runs_nothing_twice_and_leaks_nothing() {
    let length = env::var("SCOUT_SOAK").map(|text| humantime::parse_duration(&text).unwrap());
    let lab = Lab::new();
    let nodes = ["n0", "n1", "n2"].map(|name| lab.station(name));
    nodes.iter().for_each(|node| node.harness("log", LOG_AND_ECHO));
    nodes[1..].iter().for_each(|node| node.join(&nodes[0]));
    nodes[1].sees(&nodes[2], "online");
    nodes[2].sees(&nodes[1], "online");

    let (start, mut random) = (Instant::now(), Rng::with_seed(3));
    let mut footprints = Vec::new();
    while footprints.len() <= WARM_ROUNDS || start.elapsed() < length.clone().unwrap_or(SHORT_FORM)
    {
        round(&lab, &nodes, footprints.len(), &mut random);
        footprints.push(at_rest(&nodes));
    }
    let (first, last) = (&footprints[WARM_ROUNDS - 1], &footprints[footprints.len() - 1]);
    println!("{} steps: from {first:?} to {last:?}", footprints.len() * STEPS_PER_ROUND);
    assert!(last.descriptors <= first.descriptors + 4, "{footprints:?}");
    // The store's two page caches hold 2 MiB each when full.
    assert!(last.resident_kib <= first.resident_kib + (8 << 10), "{footprints:?}");
}

fn round(lab: &Lab, nodes: &[Station; 3], number: usize, random: &mut Rng) {
    let channel = format!("round-{number}");
    let (mut asks, mut posts) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
    for step in 0..STEPS_PER_ROUND {
        let (from, to) = (&nodes[random.usize(..3)], &nodes[random.usize(..3)]);
        let text = format!("{number}-{step}");
        match random.u8(..20) {
            0 => lab.partition(&[&nodes[random.usize(1..3)].machine], &[&nodes[0].machine]),
            1 | 2 => lab.heal(),
            3 => {
                let victim = &nodes[random.usize(1..3)];
                victim.kill_node();
                victim.scout(&["node", "start"]).ok();
            }
            4..11 => {
                from.scout(&["send", "--as", &from.name, "--channel", &channel, &text]).ok();
                posts.entry(from.name.clone()).or_default().push(text);
            }
            _ => asks.push((from, from.ask(&["--to", &format!("{}#log", to.name), &text]), text)),
        }
    }
    lab.heal();

    for (from, handle, text) in &asks {
        assert_eq!(from.ended(handle)["output"], format!("did {text}\n"));
    }
    let runs: String = nodes.iter().map(|node| node.read("runs")).collect();
    let mut runs: Vec<_> = runs.lines().collect();
    let mut asked: Vec<_> = asks.iter().map(|(_, _, text)| text.as_str()).collect();
    runs.sort_unstable();
    asked.sort_unstable();
    assert_eq!(runs, asked, "the workers' own log");
    for node in nodes {
        node.write("runs", "");
        wait_until("it has each post once, in its sender's order", || {
            let mut seen = BTreeMap::<String, Vec<String>>::new();
            let listed = node.json(&["channel", &channel, "--latest", "1000"]);
            for post in listed.as_array().unwrap().iter().rev() {
                let [sender, body] =
                    ["actorId", "body"].map(|key| post[key].as_str().unwrap().into());
                seen.entry(sender).or_default().push(body);
            }
            seen == posts
        });
    }
}

/// Once every supervisor has left and every link is up.
fn at_rest(nodes: &[Station; 3]) -> Footprint {
    for node in nodes {
        wait_until("no supervisor is left", || node.json(&["ps"]).as_array().unwrap().is_empty());
    }
    nodes[1..].iter().for_each(|peer| drop(nodes[0].sees(peer, "online")));
    let pid = nodes[0].node_pid().unwrap();
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let resident =
        status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.split_whitespace().next());
    let descriptors = fs::read_dir(format!("/proc/{pid}/fd")).unwrap().count();
    Footprint { resident_kib: resident.unwrap().parse().unwrap(), descriptors }
}
