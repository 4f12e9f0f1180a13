//! Measures CPU time.

use std::time::{Duration, Instant};

use cpu_time::ProcessTime;

const MIN_ROUNDS: usize = 3;
const MIN_DURATION: Duration = Duration::from_secs(2);

/// The minimum CPU time of each job, in seconds. The jobs are interleaved, so that background load affects all alike.
pub fn measure_cpu_seconds<const COUNT: usize>(jobs: [&dyn Fn(); COUNT]) -> [f64; COUNT] {
    let (started_at, mut min_seconds, mut round_count) = (Instant::now(), [f64::INFINITY; COUNT], 0);
    while round_count < MIN_ROUNDS || started_at.elapsed() < MIN_DURATION {
        for (job, min_seconds) in jobs.iter().zip(&mut min_seconds) {
            let start = ProcessTime::now();
            job();
            *min_seconds = min_seconds.min(start.elapsed().as_secs_f64());
        }
        round_count += 1;
    }
    min_seconds
}
