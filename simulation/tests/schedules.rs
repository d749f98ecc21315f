//! `SEED=N` replays one schedule and prints its trace. `SCHEDULES=N` runs more of them, or fewer.

use std::thread;

fn number(variable: &str) -> Option<u64> {
    std::env::var(variable).ok().map(|text| text.parse().expect("it is a whole number"))
}

#[test]
fn no_schedule_breaks_a_promise() {
    if let Some(seed) = number("SEED") {
        let run = redisop_simulation::run(seed);
        println!("{}", run.trace.join("\n"));
        return assert_eq!(run.outcome, Ok(()));
    }
    let (count, threads) = (number("SCHEDULES").unwrap_or(3000), thread::available_parallelism().unwrap().get());
    let breach = |seed| redisop_simulation::run(seed).outcome.err().map(|breach| format!("SEED={seed}: {breach}"));
    let share = |first| thread::spawn(move || (first..count).step_by(threads).filter_map(breach).collect::<Vec<_>>());
    let workers: Vec<_> = (0..threads as u64).map(share).collect();
    let breaches: Vec<String> = workers.into_iter().flat_map(|worker| worker.join().unwrap()).collect();
    assert!(breaches.is_empty(), "replay one with `make simulate SEED=N`:\n{}", breaches.join("\n"));
}

#[test]
fn a_seed_replays_exactly() {
    assert_eq!(redisop_simulation::run(7).trace, redisop_simulation::run(7).trace);
}
