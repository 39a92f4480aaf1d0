//! Asks the drive and each address of the service from threads of their own, so that none can stall another.
//!
//! The threads only report. `remote` and `survey` decide what to make of the reports.

use super::miss::Miss;
use super::pace::Pace;
use super::service::{self, Endpoint, Failure};
use super::{DriveUse, Identity, Instance, Search, drive};
use crate::config::{MetadataUrl, Source};
use crate::duration::uptime;
use crate::sys::Host;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError, mpsc};
use std::thread;
use std::time::Duration;

/// The pause after a connection failed. No request went out, so it need not be booked.
const RECONNECT_PAUSE: Duration = Duration::from_millis(200);

/// The pause between two looks for the config drive.
const RESCAN_PAUSE: Duration = Duration::from_millis(500);

/// The result of one try of one source.
pub struct Report {
    pub source: Source,
    /// The name of the source and, for the service, the address. Each thread has its own.
    pub origin: String,
    pub result: Result<Identity, Miss>,
}

/// How many requests an address of the service gets.
#[derive(Clone, Copy, PartialEq)]
pub enum Requests {
    /// A single one. Connecting is still tried until it works.
    One,
    /// As many as it takes to get an identity or a permanent miss.
    UntilSettled,
}

/// A set of threads that ask the sources. Dropping it ends their retries.
pub struct Race {
    shared: Arc<Shared>,
    reports: mpsc::Receiver<Report>,
    /// The addresses that have a thread.
    asked: Vec<MetadataUrl>,
}

/// What the threads of a race have in common.
struct Shared {
    reports: mpsc::Sender<Report>,
    is_over: AtomicBool,
    pace: Mutex<Pace>,
}

impl Race {
    /// A race in which nothing is asked yet.
    pub fn new() -> Self {
        let (sender, receiver) = mpsc::channel();
        let shared = Shared { reports: sender, is_over: AtomicBool::new(false), pace: Mutex::default() };

        Self { shared: Arc::new(shared), reports: receiver, asked: Vec::new() }
    }

    /// Waits for the next report from any thread. None if there is none in time.
    pub fn next_report(&self, at_most: Duration) -> Option<Report> {
        self.reports.recv_timeout(at_most).ok()
    }

    /// Starts to look for the config drive, and returns the origin that its reports will carry.
    pub fn ask_drive(&self, host: &Host, search: &Search) -> String {
        let origin = match &search.drive {
            Some(path) => format!("config drive {}", path.display()),
            None => "config drive".to_owned(),
        };
        log::debug!("looking for the {origin}");

        let shared = self.shared.clone();
        let host = host.clone();
        let named = search.drive.clone();
        let own_origin = origin.clone();
        thread::spawn(move || poll_drive(&shared, &host, named.as_deref(), &own_origin));

        origin
    }

    /// Starts to ask each address of the service that is not being asked yet, and returns their origins.
    pub fn ask_service(&mut self, host: &Host, search: &Search, requests: Requests) -> Vec<String> {
        let mut origins = Vec::new();
        let silence_limit = match requests {
            Requests::One => service::REQUEST_LIMIT,
            Requests::UntilSettled => search.silence_limit(),
        };

        for url in service::urls(host, &search.urls) {
            if self.asked.contains(&url) {
                continue;
            }
            self.asked.push(url.clone());

            let origin = format!("metadata service {url}");
            log::debug!("asking the {origin}");
            origins.push(origin.clone());

            let poller = ServicePoller {
                shared: self.shared.clone(),
                host: host.clone(),
                url,
                origin,
                silence_limit,
                requests,
                shares_pace: search.shares_pace,
                failures: 0,
                was_booked: false,
            };
            thread::spawn(move || poller.run());
        }

        origins
    }
}

impl Drop for Race {
    fn drop(&mut self) {
        self.shared.is_over.store(true, Ordering::Relaxed);
    }
}

impl Shared {
    fn is_over(&self) -> bool {
        self.is_over.load(Ordering::Relaxed)
    }

    fn report(&self, source: Source, origin: &str, result: Result<Identity, Miss>) {
        // Sending fails only once the race is over, when nobody wants the report.
        let _ = self.reports.send(Report { source, origin: origin.into(), result });
    }
}

/// Reads the named drive, or else looks for one, again and again until the race is over.
fn poll_drive(shared: &Shared, host: &Host, named: Option<&Path>, origin: &str) {
    while !shared.is_over() {
        let result = match named {
            Some(path) => drive::read_named(path),
            None => drive::scan(host),
        };
        shared.report(Source::ConfigDrive, origin, result);

        thread::sleep(RESCAN_PAUSE);
    }
}

/// The state of the thread that asks one address of the service.
struct ServicePoller {
    shared: Arc<Shared>,
    host: Host,
    url: MetadataUrl,
    origin: String,
    /// How long a request may go unanswered before it counts as failed.
    silence_limit: Duration,
    requests: Requests,
    shares_pace: bool,
    /// How many requests have gone out and failed.
    failures: u32,
    /// Whether the latest request went out at a booked time, and so has been counted already.
    was_booked: bool,
}

impl ServicePoller {
    /// Asks until the address has nothing more to say, or the race is over.
    fn run(mut self) {
        while !self.shared.is_over() {
            let result = self.try_once();

            let Some(pause) = self.handle(result) else { return };
            thread::sleep(pause);
        }
    }

    /// Sends one request, and waits for it until the silence limit.
    ///
    /// A lost request looks just like a slow service. So a silent one counts as failed, which brings another, and yet
    /// stays open: if it is answered after all, its own thread reports that.
    fn try_once(&self) -> Result<Instance, Failure> {
        let endpoint = Endpoint::new(&self.host, &self.url).map_err(Failure::NotConnected)?;
        let shared = self.shared.clone();
        let origin = self.origin.clone();

        // The channel has no buffer, so a result that nobody waits for any more comes back to its sender.
        let (sender, receiver) = mpsc::sync_channel(0);
        thread::spawn(move || {
            if let Err(mpsc::SendError(Ok(instance))) = sender.send(endpoint.get()) {
                shared.report(Source::MetadataService, &origin, Ok(from_service(instance)));
            }
        });

        let silent = || Failure::RequestFailed(Miss::temporary("the request timed out"));
        receiver.recv_timeout(self.silence_limit).map_err(|_| silent())?
    }

    /// Reports the result of one try. Returns the pause before the next, or None if there is to be none.
    fn handle(&mut self, result: Result<Instance, Failure>) -> Option<Duration> {
        match result {
            Ok(instance) => {
                self.report(Ok(from_service(instance)));
                None
            }
            Err(Failure::NotConnected(miss)) => {
                self.report(Err(miss));
                self.was_booked = false;
                Some(RECONNECT_PAUSE)
            }
            Err(Failure::RequestFailed(miss)) => {
                let gives_up = miss.is_permanent || self.requests == Requests::One;
                self.report(Err(miss));
                if gives_up {
                    return None;
                }
                Some(self.book_retry())
            }
        }
    }

    /// Books a time for the next request, and returns the pause until then.
    fn book_retry(&mut self) -> Duration {
        self.failures += 1;

        let mut pace = self.shared.pace.lock().unwrap_or_else(PoisonError::into_inner);
        let now = uptime();
        let book = |pace: &mut Pace| {
            // A first try is never delayed, so it is counted only now that it has failed.
            if !self.was_booked {
                pace.record(now);
            }
            pace.book(now, self.failures, &mut fastrand::Rng::new())
        };
        let slot = if self.shares_pace { pace.with_shared_bookings(&self.host, now, book) } else { book(&mut pace) };

        self.was_booked = true;
        Duration::from_secs_f64(slot - now)
    }

    fn report(&self, result: Result<Identity, Miss>) {
        self.shared.report(Source::MetadataService, &self.origin, result);
    }
}

fn from_service(instance: Instance) -> Identity {
    Identity { instance, source: Source::MetadataService, drive: DriveUse::Never }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::IdentityConfig;
    use crate::duration::Wait;
    use crate::identity::Overrides;
    use crate::testing::host_with;
    use std::io::{BufRead, BufReader, Write};
    use std::net::TcpListener;

    const UUID: &str = "8a6f1c3e-52b7-4d09-b1e4-7c9d0f2a6b35";

    #[test]
    fn a_request_that_is_answered_only_after_the_next_was_sent_still_counts() {
        let (_dir, host) = host_with(&[]);
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap()).parse().unwrap();
        // The race itself has no deadline. The timeout only makes the second request come soon.
        let overrides = Overrides { urls: vec![url], drive: None, timeout: Some(Wait::NONE) };
        let mut race = Race::new();
        race.ask_service(&host, &Search::new(&IdentityConfig::default(), &overrides), Requests::UntilSettled);

        let (mut first, _) = listener.accept().unwrap();
        BufReader::new(&first).lines().find(|line| line.as_ref().unwrap().is_empty());
        let _second = listener.accept().unwrap();
        let body = format!(r#"{{"uuid": "{UUID}"}}"#);
        write!(first, "HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{body}", body.len()).unwrap();

        let found = race.reports.iter().take(10).find_map(|report| report.result.ok());
        assert_eq!(found.unwrap().instance.uuid.to_string(), UUID);
    }
}
