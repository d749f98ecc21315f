//! `SEED=N` replays one schedule and prints its trace. `SCHEDULES=N` runs more of them, or fewer.

use std::thread;

/// `make test-full` runs three times as many.
const DEFAULT_SCHEDULES: u64 = 1000;

fn number(variable: &str) -> Option<u64> {
    std::env::var(variable).ok().map(|text| text.parse().expect("it is a whole number"))
}

#[test]
fn no_schedule_breaks_a_promise() {
    play(redisop_simulation::run, number("SCHEDULES").unwrap_or(DEFAULT_SCHEDULES));
}

/// These take ten times as long, so there is a tenth as many.
#[test]
fn no_schedule_breaks_a_promise_of_a_cluster() {
    play(redisop_simulation::cluster::run, number("SCHEDULES").unwrap_or(DEFAULT_SCHEDULES) / 10);
}

fn play(run: fn(u64) -> redisop_simulation::Run, count: u64) {
    if let Some(seed) = number("SEED") {
        let run = run(seed);
        println!("{}", run.trace.join("\n"));
        return assert_eq!(run.outcome, Ok(()));
    }
    let threads = thread::available_parallelism().map_or(1, usize::from);
    let breach = move |seed| run(seed).outcome.err().map(|breach| format!("SEED={seed}: {breach}"));
    let share = |first| thread::spawn(move || (first..count).step_by(threads).filter_map(breach).collect::<Vec<_>>());
    let workers: Vec<_> = (0..threads as u64).map(share).collect();
    let breaches: Vec<String> =
        workers.into_iter().flat_map(|worker| worker.join().expect("no schedule panics")).collect();
    assert!(breaches.is_empty(), "replay one with `make simulate SEED=N`:\n{}", breaches.join("\n"));
}

#[test]
fn a_seed_replays_exactly() {
    assert_eq!(redisop_simulation::run(7).trace, redisop_simulation::run(7).trace);
}
