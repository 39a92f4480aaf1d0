//! Asks the drive and each address of the service from threads of their own, so that none can stall another.

use super::pace::Pace;
use super::service::{self, Endpoint, Failure};
use super::{DriveUse, Identity, Miss, Search, drive};
use crate::config::{MetadataUrl, Source};
use crate::duration::uptime;
use crate::sys::Host;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError, mpsc};
use std::thread;
use std::time::Duration;

const QUICK_RETRY: Duration = Duration::from_millis(200);
const RESCAN: Duration = Duration::from_millis(500);

pub struct Report {
    pub source: Source,
    /// The source and, for the service, the address.
    pub origin: String,
    pub result: Result<Identity, Miss>,
}

struct Shared {
    reports: mpsc::Sender<Report>,
    over: AtomicBool,
    pace: Mutex<Pace>,
}

/// Dropping it ends the retries.
pub struct Race {
    shared: Arc<Shared>,
    reports: mpsc::Receiver<Report>,
    asked: Vec<MetadataUrl>,
}

impl Race {
    pub fn new() -> Self {
        let (sender, reports) = mpsc::channel();
        let shared = Shared { reports: sender, over: AtomicBool::new(false), pace: Mutex::default() };
        Self { shared: Arc::new(shared), reports, asked: Vec::new() }
    }

    pub fn next(&self, at_most: Duration) -> Option<Report> {
        self.reports.recv_timeout(at_most).ok()
    }

    /// Returns the origin that its reports will carry.
    pub fn ask_drive(&self, host: &Host, search: &Search) -> String {
        let (shared, host, search) = (self.shared.clone(), host.clone(), search.clone());
        let origin =
            search.drive.as_ref().map_or("config drive".into(), |path| format!("config drive {}", path.display()));
        let name = origin.clone();
        thread::spawn(move || {
            while !shared.is_over() {
                let result = search.drive.as_deref().map_or_else(|| drive::scan(&host), drive::read_named);
                let result = result.map(|(instance, drive)| Identity { instance, source: Source::ConfigDrive, drive });
                shared.report(Source::ConfigDrive, &name, result);
                thread::sleep(RESCAN);
            }
        });
        origin
    }

    /// Starts on the addresses that are new, and returns their origins.
    pub fn ask_service(&mut self, host: &Host, search: &Search, retry: bool) -> Vec<String> {
        let mut origins = Vec::new();
        for url in service::urls(host, &search.urls) {
            if !self.asked.contains(&url) {
                self.asked.push(url.clone());
                let (shared, limit, origin) =
                    (self.shared.clone(), search.request_limit(), format!("metadata service {url}"));
                origins.push(origin.clone());
                let shared_through = search.shares_pace.then(|| host.clone());
                thread::spawn(move || shared.ask(&url, &origin, limit, retry, shared_through));
            }
        }
        origins
    }
}

impl Drop for Race {
    fn drop(&mut self) {
        self.shared.over.store(true, Ordering::Relaxed);
    }
}

impl Shared {
    fn is_over(&self) -> bool {
        self.over.load(Ordering::Relaxed)
    }

    fn report(&self, source: Source, origin: &str, result: Result<Identity, Miss>) {
        // It fails only once the race is over.
        let _ = self.reports.send(Report { source, origin: origin.into(), result });
    }

    fn ask(&self, url: &MetadataUrl, origin: &str, limit: Duration, retry: bool, shared_through: Option<Host>) {
        let report = |result: Result<Identity, Miss>| self.report(Source::MetadataService, origin, result);
        let (mut failures, mut booked) = (0, false);
        while !self.is_over() {
            // Kept until after the report, since closing a client takes time.
            let endpoint = Endpoint::new(url, limit);
            let pause = match endpoint
                .as_ref()
                .map_err(|miss| Failure::NotConnected(miss.clone()))
                .and_then(Endpoint::get)
            {
                Ok(instance) => {
                    return report(Ok(Identity { instance, source: Source::MetadataService, drive: DriveUse::Never }));
                }
                Err(Failure::Answered(miss)) if miss.lasting || !retry => return report(Err(miss)),
                Err(Failure::Answered(miss)) => {
                    report(Err(miss));
                    failures += 1;
                    let (mut pace, now) = (self.pace.lock().unwrap_or_else(PoisonError::into_inner), uptime());
                    let was_booked = std::mem::replace(&mut booked, true);
                    let book = |pace: &mut Pace| {
                        if !was_booked {
                            pace.record(now);
                        }
                        pace.book(now, failures, &mut fastrand::Rng::new())
                    };
                    let slot = match &shared_through {
                        Some(host) => pace.shared(host, now, book),
                        None => book(&mut pace),
                    };
                    Duration::from_secs_f64(slot - now)
                }
                Err(Failure::NotConnected(miss)) => {
                    report(Err(miss));
                    booked = false;
                    QUICK_RETRY
                }
            };
            thread::sleep(pause);
        }
    }
}
