//! The median and the range of several runs, as the tables print them.

use std::time::Duration;

pub struct Spread {
    least: Duration,
    pub median: Duration,
    most: Duration,
}

impl Spread {
    /// Panics if there was no run.
    pub fn of(runs: impl IntoIterator<Item = Duration>) -> Self {
        let mut runs = Vec::from_iter(runs);
        runs.sort();
        Self { least: runs[0], median: runs[runs.len() / 2], most: runs[runs.len() - 1] }
    }

    /// Returns how many times as long as the other this one takes, by their medians.
    pub fn ratio_to(&self, other: &Self) -> f64 {
        self.median.div_duration_f64(other.median)
    }

    pub fn in_milliseconds(&self) -> String {
        format!("{} ({}-{})", self.median.as_millis(), self.least.as_millis(), self.most.as_millis())
    }

    pub fn in_seconds(&self) -> String {
        let [least, median, most] = [self.least, self.median, self.most].map(|time| time.as_secs_f64());
        format!("{median:.2} ({least:.2}-{most:.2})")
    }
}
