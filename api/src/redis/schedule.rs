//! When backups are due.

use std::str::FromStr;
use std::time::Duration;

use chrono::DateTime;
use croner::Cron;
use jiff::Timestamp;
use redisop_protocol::settings::LONGEST_TIMEOUT;

use crate::duration;

const SHORTEST: Duration = Duration::from_secs(10);
const LONGEST_TEXT: usize = 200;
const FORMS: &str = "write five fields as in cron, like \"0 3 * * *\", or an interval like 6h";

/// A validated backup schedule: a cron expression in UTC, or an interval.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Schedule(String);

impl Schedule {
    /// Returns the schedule in lower case, with single spaces.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Returns when the first backup after `time` is due.
    pub fn next_after(&self, time: Timestamp) -> Option<Timestamp> {
        if let Ok(interval) = duration::parse(&self.0) {
            return time.checked_add(interval).ok();
        }
        let after = DateTime::from_timestamp(time.as_second(), 0)?;
        Timestamp::from_second(self.0.parse::<Cron>().ok()?.find_next_occurrence(&after, false).ok()?.timestamp()).ok()
    }
}

impl FromStr for Schedule {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let words: Vec<&str> = text.split_whitespace().collect();
        let schedule = Self(words.join(" ").to_lowercase());
        match duration::parse(&schedule.0) {
            _ if text.len() > LONGEST_TEXT => Err(format!("this is longer than {LONGEST_TEXT} bytes; {FORMS}")),
            Ok(interval) if (SHORTEST..=LONGEST_TIMEOUT).contains(&interval) => Ok(schedule),
            Ok(_) => Err("this interval is out of range; use 10s to 24 days, or five fields as in cron".to_owned()),
            Err(_) if words.len() != 5 && !schedule.0.starts_with('@') => Err(format!("this is no schedule; {FORMS}")),
            Err(_) => match schedule.0.parse::<Cron>() {
                Err(_) => Err(format!("a field of it is not valid; {FORMS}")),
                Ok(_) if schedule.next_after(Timestamp::UNIX_EPOCH).is_none() => {
                    Err("this time never comes; choose a day that exists".to_owned())
                }
                Ok(_) => Ok(schedule),
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_next_time_is_strictly_later() {
        for (text, next) in [
            ("0 3 * * *", "2026-03-02T03:00:00Z"),
            (" */15  * * * *\r\n", "2026-03-01T03:15:00Z"),
            ("0 0 * * MON", "2026-03-02T00:00:00Z"),
            ("0 4 * * 0", "2026-03-01T04:00:00Z"),
            ("@Daily", "2026-03-02T00:00:00Z"),
            ("6h", "2026-03-01T09:00:00Z"),
        ] {
            let after = text.parse::<Schedule>().unwrap().next_after("2026-03-01T03:00:00Z".parse().unwrap());
            assert_eq!(after, next.parse().ok(), "{text}");
        }
    }

    #[test]
    fn what_cannot_be_kept_is_refused() {
        for (text, reason) in [
            ("0 0 30 2 *", "never comes"),
            ("61 * * * *", "not valid"),
            ("* * * * * *", "no schedule"),
            ("1s", "range"),
        ] {
            assert!(text.parse::<Schedule>().unwrap_err().contains(reason), "{text}");
        }
    }
}
