//! The Self and Total columns of a row or a source line.

use serde::Serialize;

use crate::profile::collect::Totals;
use crate::weight::Amount;

#[derive(Debug, Serialize)]
pub struct Cost {
    #[serde(rename = "self")]
    pub own: u64,
    #[serde(rename = "self_percent")]
    pub own_percent: f64,
    pub total: u64,
    pub total_percent: f64,
}

impl Cost {
    pub fn new(own: Amount, total: Amount, totals: &Totals) -> Self {
        Self {
            own: own.get(totals.weight),
            own_percent: totals.percent(own),
            total: total.get(totals.weight),
            total_percent: totals.percent(total),
        }
    }
}
