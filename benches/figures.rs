//! Samples, and the rows that they are printed in.

use std::fmt;

/// In seconds.
#[derive(Clone, Default)]
pub struct Times(pub Vec<f64>);

impl Times {
    pub fn median(&self) -> f64 {
        let mut sorted = self.0.clone();
        sorted.sort_by(f64::total_cmp);
        (sorted[sorted.len() / 2] + sorted[(sorted.len() - 1) / 2]) / 2.0
    }

    pub fn best(&self) -> f64 {
        self.0.iter().copied().fold(f64::INFINITY, f64::min)
    }

    pub fn worst(&self) -> f64 {
        self.0.iter().copied().fold(0.0, f64::max)
    }

    pub fn over(&self, other: &Self) -> f64 {
        self.median() / other.median()
    }
}

impl fmt::Display for Times {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&duration(self.median()))
    }
}

pub fn duration(seconds: f64) -> String {
    match seconds {
        ..0.01 => format!("{:.2} ms", seconds * 1e3),
        ..1.0 => format!("{:.0} ms", seconds * 1e3),
        _ => format!("{seconds:.2} s"),
    }
}

pub fn megabytes(bytes: u64) -> String {
    format!("{:.2} MB", bytes as f64 / 1e6)
}

pub fn row(work: &str, ours: impl fmt::Display, beside: &str, result: &str, target: &str, is_met: bool) {
    println!("| {work} | {ours} | {beside} | {result} | {target}{} |", if is_met { "" } else { ": **missed**" });
}

/// For a target that is a multiple of a peer's time.
pub fn ratio_row(work: &str, ours: &Times, (peer, theirs): (&str, &Times), most: f64) {
    let ratio = ours.over(theirs);
    row(work, ours, &format!("{peer}: {theirs}"), &format!("{ratio:.2}×"), &format!("{most}×"), ratio <= most);
}

/// For the processor time with 25 declared volumes and with 250, and the peak memory with 250.
pub fn growth_row(work: &str, few: &Times, many: &Times, memory: u64) {
    let growth = many.over(few);
    let (ours, is_met) = (format!("{many}, {}", megabytes(memory)), growth <= 12.0 && memory <= 32_000_000);

    row(work, ours, &format!("25 volumes: {few}"), &format!("{growth:.1}×"), "12×, 32 MB", is_met);
}
