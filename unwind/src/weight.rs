//! What samples count for where they are added up.

use std::ops::{AddAssign, Sub};

/// What a sample counts for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Weight {
    /// One.
    Samples,
    /// The number of events that it stands for.
    Period,
}

/// Which weight to use is known only after the last sample, so both are added up.
#[derive(Clone, Copy, Debug, Default)]
pub struct Amount {
    pub samples: u64,
    pub period: u64,
}

impl Amount {
    pub fn get(self, weight: Weight) -> u64 {
        match weight {
            Weight::Samples => self.samples,
            Weight::Period => self.period,
        }
    }
}

impl AddAssign for Amount {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        self.samples += other.samples;
        self.period = self.period.saturating_add(other.period);
    }
}

impl Sub for Amount {
    type Output = Self;

    /// `part` must be a part of it.
    fn sub(self, part: Self) -> Self {
        Self { samples: self.samples - part.samples, period: self.period - part.period }
    }
}
