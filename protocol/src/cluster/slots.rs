//! A set of hash slots. As text it reads `0-99,200`.

use std::fmt;
use std::ops::{BitAnd, BitOr, RangeInclusive, Sub};
use std::str::FromStr;
use std::sync::Arc;

use range_set_blaze::RangeSetBlaze;
use serde::{Deserialize, Serialize};

/// The number of hash slots in a cluster.
pub const SLOTS: usize = 16384;

/// A set of hash slots, stored as ranges. Clones share them, since every report holds the slots of every node.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Slots(Arc<RangeSetBlaze<u16>>);

/// The error for a text that cannot be parsed as [`Slots`].
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is no slot or range of slots")]
pub struct NotSlots(String);

impl Slots {
    fn new(ranges: RangeSetBlaze<u16>) -> Self {
        Self(Arc::new(ranges))
    }

    /// Returns the set of all 16384 slots.
    pub fn all() -> Self {
        Self::new(RangeSetBlaze::from_iter([0..=(SLOTS - 1) as u16]))
    }

    /// Returns the number of slots, not of ranges.
    pub fn len(&self) -> usize {
        self.0.len() as usize
    }

    /// Returns true if the set has no slot.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Returns true if the slot is in the set.
    pub fn contains(&self, slot: u16) -> bool {
        self.0.contains(slot)
    }

    /// Returns the slots in ascending order.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = u16> {
        self.0.iter()
    }

    /// Returns the runs of consecutive slots in ascending order.
    pub fn ranges(&self) -> impl Iterator<Item = RangeInclusive<u16>> {
        self.0.ranges()
    }

    /// Returns the first and the last slot of each range, as `CLUSTER ADDSLOTSRANGE` takes them.
    pub fn bounds(&self) -> Vec<u16> {
        self.ranges().flat_map(|range| [*range.start(), *range.end()]).collect()
    }

    /// Removes up to `count` of the lowest slots, and returns them.
    pub fn take_lowest(&mut self, count: usize) -> Self {
        let (mut taken, mut missing) = (RangeSetBlaze::new(), count);
        for range in self.ranges() {
            let length = range.len().min(missing);
            if length > 0 {
                taken.ranges_insert(*range.start()..=*range.start() + (length - 1) as u16);
            }
            missing -= length;
        }
        let taken = Self::new(taken);
        *self = &*self - &taken;
        taken
    }

    /// Removes up to `count` of the highest slots, and returns them.
    pub fn take_highest(&mut self, count: usize) -> Self {
        let kept = self.take_lowest(self.len().saturating_sub(count));
        std::mem::replace(self, kept)
    }

    /// Describes the set for a message: the count, and the ranges if they are few.
    pub fn describe(&self) -> String {
        match (self.len(), self.0.ranges_len()) {
            (1, _) => format!("the slot {self}"),
            (count, ..=3) => format!("{count} slots ({self})"),
            (count, _) => format!("{count} slots"),
        }
    }
}

impl BitOr for &Slots {
    type Output = Slots;

    fn bitor(self, other: Self) -> Slots {
        Slots::new(&*self.0 | &*other.0)
    }
}

impl BitAnd for &Slots {
    type Output = Slots;

    fn bitand(self, other: Self) -> Slots {
        Slots::new(&*self.0 & &*other.0)
    }
}

impl Sub for &Slots {
    type Output = Slots;

    fn sub(self, other: Self) -> Slots {
        Slots::new(&*self.0 - &*other.0)
    }
}

impl FromIterator<u16> for Slots {
    fn from_iter<I: IntoIterator<Item = u16>>(slots: I) -> Self {
        Self::new(slots.into_iter().collect())
    }
}

/// Collects sets into their union.
impl<'a> FromIterator<&'a Slots> for Slots {
    fn from_iter<I: IntoIterator<Item = &'a Slots>>(sets: I) -> Self {
        Self::new(sets.into_iter().flat_map(Slots::ranges).collect())
    }
}

impl FromStr for Slots {
    type Err = NotSlots;

    fn from_str(text: &str) -> Result<Self, NotSlots> {
        let slot = |text: &str| text.parse::<u16>().ok().filter(|slot| usize::from(*slot) < SLOTS);
        let range = |part: &str| {
            let (first, last) = part.split_once('-').unwrap_or((part, part));
            let bounds = slot(first).zip(slot(last)).filter(|(first, last)| first <= last);
            bounds.map(|(first, last)| first..=last).ok_or_else(|| NotSlots(part.to_owned()))
        };
        text.split(',').filter(|part| !part.is_empty()).map(range).collect::<Result<_, _>>().map(Self::new)
    }
}

impl TryFrom<String> for Slots {
    type Error = NotSlots;

    fn try_from(text: String) -> Result<Self, NotSlots> {
        text.parse()
    }
}

impl fmt::Display for Slots {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let part = |range: RangeInclusive<u16>| match range.into_inner() {
            (first, last) if first == last => first.to_string(),
            (first, last) => format!("{first}-{last}"),
        };
        f.write_str(&self.ranges().map(part).collect::<Vec<_>>().join(","))
    }
}

impl fmt::Debug for Slots {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "[{self}]")
    }
}

impl From<Slots> for String {
    fn from(slots: Slots) -> Self {
        slots.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slots_are_taken_from_either_end_across_ranges() {
        let all: Slots = "0-2,5,16381-16383".parse().unwrap();
        for count in 0..9 {
            let (mut rest, lowest) = (all.clone(), Slots::from_iter(all.iter().take(count)));
            assert_eq!((rest.take_lowest(count), rest), (lowest.clone(), &all - &lowest));
            let (mut rest, highest) = (all.clone(), Slots::from_iter(all.iter().rev().take(count)));
            assert_eq!((rest.take_highest(count), rest), (highest.clone(), &all - &highest));
        }
    }

    #[test]
    fn text_is_read_in_any_order_and_written_in_one() {
        assert_eq!("7,0-3,4,16383".parse::<Slots>().unwrap().to_string(), "0-4,7,16383");
        assert_eq!("".parse(), Ok(Slots::default()));
        for text in ["16384", "5-4", "-1", "a", "1-2-3"] {
            assert_eq!(text.parse::<Slots>(), Err(NotSlots(text.into())));
        }
    }
}
