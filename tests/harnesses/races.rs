//! Races that the command line cannot aim at, so these tests stand in for the node.

use std::{collections::BTreeMap, time::Duration};

use futures_util::future::join_all;
use scout_broker::{
    harness::{Harness, Kind},
    turn::{End, Permissions, Reason},
    worker::{Launch, Turn, Update, Workers},
};

use crate::support::{Host, PATIENCE};

/// Workers whose harness appends its prompt to `~/runs` and answers with it.
fn workers(host: &Host) -> (Workers, Launch) {
    let program = host.script("sealed-scout", "exec /usr/bin/env -i $SCOUT \"$@\"");
    let command = ["tee", "-a", "runs"].map(String::from).into();
    let launch = Launch {
        distrusts_project: false,
        harness: Harness { name: "tee".into(), kind: Kind::Command, command, env: BTreeMap::new() },
        cwd: host.path(""),
        path: "/usr/bin:/bin".into(),
        env: BTreeMap::new(),
        model: None,
        effort: None,
        permissions: Permissions::Ask,
        resume: None,
        idle: Duration::ZERO,
        approval_timeout: Duration::ZERO,
    };
    (Workers::new(host.path("workers"), program), launch)
}

async fn finish(mut turn: Turn) -> Result<String, Reason> {
    loop {
        let update = tokio::time::timeout(PATIENCE, turn.next()).await.unwrap();
        let Update::Finished { outcome, answer, .. } = update else { continue };
        return match outcome.end {
            End::Failed { reason, .. } => Err(reason),
            _ => Ok(answer),
        };
    }
}

#[tokio::test]
async fn many_spawns_for_one_flight_run_it_once() {
    let host = Host::bare("mini", None);
    let (workers, launch) = workers(&host);
    for session in ["a", "b", "c", "d", "e"] {
        let run = |_| finish(workers.run(session, "flight", launch.clone(), session.into()));
        assert_eq!(join_all((0..8).map(run)).await, vec![Ok(session.to_owned()); 8]);
        workers.stop(session).await;
    }
    assert_eq!(host.read("runs"), "abcde");
}

#[tokio::test]
async fn a_turn_that_meets_an_idle_exit_still_runs_once() {
    let host = Host::bare("mini", None);
    let (workers, launch) = workers(&host);
    let flights: Vec<_> = (0..100).map(|number| format!("f{number}-")).collect();
    for (number, flight) in flights.iter().enumerate() {
        // Spreads the turns over the moments of the last supervisor's exit.
        std::thread::sleep(Duration::from_micros(number as u64 * 30));
        let turn = workers.run("session", flight, launch.clone(), flight.clone());
        assert_eq!(finish(turn).await.as_ref(), Ok(flight));
    }
    workers.stop("session").await;
    assert_eq!((host.read("runs"), workers.processes()), (flights.concat(), Vec::new()));
}

#[tokio::test]
async fn a_flight_reported_as_interrupted_can_never_start() {
    let host = Host::bare("mini", None);
    let (workers, launch) = workers(&host);
    assert_eq!(finish(workers.attach("session", "flight")).await, Err(Reason::Interrupted));
    let late = workers.run("session", "flight", launch, "x".into());
    assert_eq!(finish(late).await, Err(Reason::Interrupted));
    workers.stop("session").await;
    assert_eq!(host.read("runs"), "");
}

#[tokio::test]
async fn a_supervisor_that_cannot_be_used_fails_the_turn_and_runs_nothing() {
    let host = Host::bare("mini", None);
    let (_, launch) = workers(&host);
    let from_another_release = host.script("newer", r"printf '\0\0\0\1\177' >&0");
    for (program, words) in [
        (host.path("absent"), "No such file"),
        (host.script("broken", "echo out of cheese >&2"), "out of cheese"),
        (from_another_release, "scout node restart"),
    ] {
        let workers = Workers::new(host.path("workers"), program);
        let update = workers.run("session", "flight", launch.clone(), "x".into()).next().await;
        assert!(format!("{update:?}").contains(words), "{update:?}");
    }
    assert_eq!(host.read("runs"), "");
}
