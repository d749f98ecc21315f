//! Faults, roles and pauses as an SVG. Time runs in bands, one under the other.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::{Mutex, PoisonError};
use std::time::Instant;

const BAND_SECONDS: usize = 120;
const PIXELS_PER_SECOND: usize = 10;
const LEFT: usize = 180;
const TOP: usize = 60;
const LANE: usize = 16;
const PIXELS_PER_LETTER: f64 = 6.5;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mark {
    Fault,
    Planned,
    Master,
    Replica,
    Waiting,
    Away,
    Pause,
}

impl Mark {
    const COLOURS: [(Self, &str); 7] = [
        (Self::Fault, "#f4a582"),
        (Self::Planned, "#c2a5cf"),
        (Self::Master, "#1b7837"),
        (Self::Replica, "#92c5de"),
        (Self::Waiting, "#f1c232"),
        (Self::Away, "#555555"),
        (Self::Pause, "#d7191c"),
    ];

    pub fn class(self) -> &'static str {
        match self {
            Self::Fault => "fault",
            Self::Planned => "planned",
            Self::Master => "master",
            Self::Replica => "replica",
            Self::Waiting => "waiting",
            Self::Away => "away",
            Self::Pause => "pause",
        }
    }

    fn is_event(self) -> bool {
        matches!(self, Self::Fault | Self::Planned)
    }
}

struct Span {
    lane: String,
    mark: Mark,
    seconds: Range<f64>,
    note: String,
}

impl Span {
    /// Events go on top, then roles, then pauses.
    fn place(&self) -> (bool, bool, &str) {
        (!self.mark.is_event(), self.mark == Mark::Pause, &self.lane)
    }

    fn label(&self, lane: &[&Self]) -> String {
        let gaps = lane.iter().map(|other| other.seconds.start - self.seconds.start).filter(|gap| *gap > 0.0);
        let room = gaps.fold(f64::INFINITY, f64::min) * PIXELS_PER_SECOND as f64;
        self.note.chars().take((room / PIXELS_PER_LETTER) as usize).collect()
    }

    /// The part of it that lies in the band which starts at this second. Its label ends before the lane's next span.
    fn draw(&self, band_start: f64, y: usize, lane: &[&Self]) -> Option<String> {
        let (start, end) = (self.seconds.start - band_start, self.seconds.end - band_start);
        if end < 0.0 || start >= BAND_SECONDS as f64 {
            return None;
        }
        let [x, right] =
            [start, end].map(|at| LEFT as f64 + at.clamp(0.0, BAND_SECONDS as f64) * PIXELS_PER_SECOND as f64);
        let (class, note, width, height) = (self.mark.class(), escape(&self.note), (right - x).max(1.0), LANE - 3);
        let label =
            if self.mark.is_event() && start >= 0.0 { text(x + 2.0, y, &self.label(lane)) } else { String::new() };
        Some(format!(
            r#"<rect class="{class}" x="{x:.1}" y="{y}" width="{width:.1}" height="{height}"><title>{note}: {:.0} ms</title></rect>{label}"#,
            (end - start) * 1000.0
        ))
    }
}

pub struct Timeline {
    start: Instant,
    spans: Mutex<Vec<Span>>,
}

impl Timeline {
    pub fn starting_now() -> Self {
        Self { start: Instant::now(), spans: Mutex::default() }
    }

    pub fn add(&self, lane: &str, mark: Mark, time: Range<Instant>, note: &str) {
        let [start, end] = [time.start, time.end].map(|at| (at - self.start).as_secs_f64());
        let span = Span { lane: lane.to_owned(), mark, seconds: start..end, note: note.to_owned() };
        self.spans.lock().unwrap_or_else(PoisonError::into_inner).push(span);
    }

    pub fn svg(&self, title: &str) -> String {
        let spans = self.spans.lock().unwrap_or_else(PoisonError::into_inner);
        let lanes: BTreeSet<(bool, bool, &str)> = spans.iter().map(Span::place).collect();
        let bands = spans.iter().map(|span| span.seconds.end as usize).max().unwrap_or(0) / BAND_SECONDS + 1;
        let band_height = (lanes.len() + 2) * LANE;
        let (mut parts, mut style) = (vec![text(8.0, 8, title)], "text{font:11px sans-serif}".to_owned());
        for (index, (mark, colour)) in Mark::COLOURS.iter().enumerate() {
            let x = LEFT + index * 90;
            style += &format!(".{}{{fill:{colour}}}", mark.class());
            parts.push(format!(r#"<rect fill="{colour}" x="{x}" y="30" width="13" height="13"/>"#));
            parts.push(text((x + 18) as f64, 30, mark.class()));
        }
        for band in 0..bands {
            let (top, start) = (TOP + band * band_height, band * BAND_SECONDS);
            for second in (0..BAND_SECONDS).step_by(10) {
                let (x, at) = (LEFT + second * PIXELS_PER_SECOND, start + second);
                parts.push(format!(r#"<path d="M{x} {top}v{}" stroke="lightgray"/>"#, band_height - LANE));
                parts.push(text((x + 2) as f64, top, &format!("{}:{:02}", at / 60, at % 60)));
            }
            for (index, lane) in lanes.iter().enumerate() {
                let y = top + (index + 1) * LANE;
                parts.push(text(8.0, y, lane.2));
                let lane: Vec<&Span> = spans.iter().filter(|span| span.place() == *lane).collect();
                parts.extend(lane.iter().filter_map(|span| span.draw(start as f64, y, &lane)));
            }
        }
        let (width, height) = (LEFT * 2 + BAND_SECONDS * PIXELS_PER_SECOND, TOP + bands * band_height);
        format!(
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{width}\" height=\"{height}\">\n<style>{style}</style>\n\
             <rect width=\"100%\" height=\"100%\" fill=\"white\"/>\n{}\n</svg>\n",
            parts.join("\n")
        )
    }
}

fn text(x: f64, top: usize, words: &str) -> String {
    format!(r#"<text x="{x:.1}" y="{}">{}</text>"#, top + 10, escape(words))
}

fn escape(words: &str) -> String {
    words.replace('&', "&amp;").replace('<', "&lt;")
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_span_runs_on_in_the_next_band_and_text_stays_text() {
        let timeline = Timeline::starting_now();
        let at = |seconds| timeline.start + Duration::from_secs(seconds);
        timeline.add("faults", Mark::Fault, at(110)..at(125), "<cut> & heal");
        let svg = timeline.svg("seed 1");
        assert!(
            svg.contains(r#"x="1280.0" y="76" width="100.0""#) && svg.contains(r#"x="180.0" y="124" width="50.0""#)
        );
        assert_eq!((svg.matches("&lt;cut> &amp; heal</text>").count(), svg.contains("<cut>")), (1, false));
    }
}
