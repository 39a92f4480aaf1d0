//! An HTTPS client for the JSON APIs of the cluster and the cloud, with limits on time and size.

use super::forgiving;
use crate::duration::{Deadline, Wait};
use crate::sys::read_at_most;
use crate::text::quoted;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::blocking::{Client, RequestBuilder, Response};
use reqwest::header::{ACCEPT, CONTENT_TYPE};
use serde::Deserialize;
use serde_json::Value;
use std::error::Error;
use std::fmt;
use std::time::Duration;

/// The most bytes in one answer. It leaves room for the pods of a full node.
pub const REPLY_LIMIT: u64 = 32 << 20;
/// The most JSON values in one answer. Each takes up to a few hundred bytes once parsed, however short its text.
const MOST_VALUES: usize = 1_000_000;
/// The time allowed for one request.
const REQUEST_LIMIT: Duration = Duration::from_secs(15);
/// The time allowed for all the requests of one view.
const VIEW_LIMIT: Wait = Wait::seconds(60);
/// What is shown in place of a secret.
pub const MASK: &str = "********";
/// The bytes that are escaped in a name that goes into a URL.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

/// The kind of a failure, which decides the finding that it becomes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cause {
    /// No answer came.
    Unreachable,
    /// The server's certificate cannot be verified.
    Untrusted,
    /// The server answered with this HTTP status.
    Status(u16),
    /// The request could not be made, or the answer makes no sense.
    Garbled,
}

/// A request that failed. Its text names the URL, and holds no secret.
#[derive(Debug)]
pub struct Failure {
    pub cause: Cause,
    text: String,
}

impl Failure {
    fn new(cause: Cause, url: &str, what: impl fmt::Display) -> Self {
        Self { cause, text: format!("{}: {what}", without_user(url)) }
    }

    /// A failure for an answer that came, and makes no sense.
    pub fn garbled(url: &str, what: impl fmt::Display) -> Self {
        Self::new(Cause::Garbled, url, what)
    }

    /// A failure for a request that got no answer at all.
    fn unanswered(url: &str, error: &reqwest::Error) -> Self {
        if error.is_timeout() {
            return Self::new(Cause::Unreachable, url, "no answer in time");
        }

        let why = root_cause(error).to_string();
        let cause = if error.is_builder() {
            Cause::Garbled
        } else if why.contains("invalid peer certificate") {
            Cause::Untrusted
        } else {
            Cause::Unreachable
        };
        Self::new(cause, url, why)
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl Error for Failure {}

/// The innermost error, which is the one that says what happened.
fn root_cause(mut error: &dyn Error) -> &dyn Error {
    while let Some(source) = error.source() {
        error = source;
    }
    error
}

/// A client for one view, whose requests share one deadline.
pub struct Api {
    client: Client,
    /// The name and the value of the header that carries the token.
    token_header: Option<(&'static str, String)>,
    /// What to mask in a server's complaint, since that may quote the request.
    secrets: Vec<String>,
    deadline: Deadline,
}

/// The part of an error's body that is meant for people.
#[derive(Default, Deserialize)]
struct Complaint {
    message: Option<String>,
}

impl Api {
    /// Makes a client, and starts the view's clock.
    pub fn new(client: Client, secrets: Vec<String>) -> Self {
        Self { client, token_header: None, secrets, deadline: VIEW_LIMIT.start() }
    }

    /// Sends `token`, after `prefix`, in this header of every later request.
    pub fn authorize(&mut self, header: &'static str, prefix: &str, token: &str) {
        self.token_header = Some((header, format!("{prefix}{token}")));
        self.secrets.push(token.into());
    }

    /// Gives the view its whole time again.
    pub fn restart_clock(&mut self) {
        self.deadline = VIEW_LIMIT.start();
    }

    /// Gets the JSON at `url`.
    pub fn get(&self, url: &str) -> Result<Value, Failure> {
        let response = self.stream(url, self.time_left())?;
        read_json(url, response)
    }

    /// Gets the JSON at `url` in one microversion of an OpenStack API, such as `compute 2.70`.
    pub fn get_in_version(&self, url: &str, version: &str) -> Result<Value, Failure> {
        let request = self.client.get(url).header("openstack-api-version", version);
        let response = self.send(url, request.timeout(self.time_left()))?;
        read_json(url, response)
    }

    /// Gets the JSON at `url`, or None if the answer has one of these statuses.
    pub fn get_unless(&self, url: &str, statuses: &[u16]) -> Result<Option<Value>, Failure> {
        match self.get(url) {
            Ok(answer) => Ok(Some(answer)),
            Err(Failure { cause: Cause::Status(status), .. }) if statuses.contains(&status) => {
                log::debug!("taking HTTP {status} to mean that there is none");
                Ok(None)
            }
            Err(failure) => Err(failure),
        }
    }

    /// Starts a GET whose body the caller reads. It has its own limit, in place of the view's.
    pub fn stream(&self, url: &str, limit: Duration) -> Result<Response, Failure> {
        self.send(url, self.client.get(url).timeout(limit))
    }

    /// Posts JSON, and returns the answer with its headers.
    pub fn post(&self, url: &str, body: &Value) -> Result<Response, Failure> {
        let request = self.client.post(url).header(CONTENT_TYPE, "application/json").body(body.to_string());
        self.send(url, request.timeout(self.time_left()))
    }

    /// The time that the next request may take.
    fn time_left(&self) -> Duration {
        self.deadline.remaining().min(REQUEST_LIMIT)
    }

    /// Sends a request with the token. Any status but a success is a failure.
    fn send(&self, url: &str, mut request: RequestBuilder) -> Result<Response, Failure> {
        log::debug!("asking {}", without_user(url));
        if let Some((header, value)) = &self.token_header {
            request = request.header(*header, value);
        }
        request = request.header(ACCEPT, "application/json");

        let response = request.send().map_err(|error| Failure::unanswered(url, &error))?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }

        let body = read_json(url, response).unwrap_or_default();
        let what = match complaint_in(&body) {
            Some(message) => format!("HTTP {status} {}", quoted(&self.without_secrets(message))),
            None => format!("HTTP {status}"),
        };
        Err(Failure::new(Cause::Status(status.as_u16()), url, what))
    }

    /// Masks every known secret in a server's text.
    fn without_secrets(&self, mut text: String) -> String {
        for secret in &self.secrets {
            if !secret.is_empty() {
                text = text.replace(secret, MASK);
            }
        }
        text
    }
}

/// The message in an error's body. Kubernetes has it at the top, and OpenStack one level down, under a key that varies.
fn complaint_in(body: &Value) -> Option<String> {
    if let Some(message) = forgiving::read::<Complaint>(body).message {
        return Some(message);
    }
    body.as_object()?.values().find_map(|part| forgiving::read::<Complaint>(part).message)
}

/// Reads an answer's body as JSON, within the limits.
pub fn read_json(url: &str, response: Response) -> Result<Value, Failure> {
    let bytes = read_at_most(response, REPLY_LIMIT, "the answer").map_err(|error| Failure::garbled(url, error))?;
    parse_json(&bytes).map_err(|why| Failure::garbled(url, why))
}

/// Parses JSON, unless it has so many values that it would use up the node's memory.
pub fn parse_json(bytes: &[u8]) -> Result<Value, String> {
    // One of these comes before every value but the outermost.
    let values = bytes.iter().filter(|byte| matches!(byte, b',' | b'[' | b'{')).count();
    if values > MOST_VALUES {
        return Err(format!("the answer has more than {MOST_VALUES} values"));
    }

    serde_json::from_slice(bytes).map_err(|_| "the answer is not JSON".into())
}

/// A URL without the user and the password that it may hold before its host.
pub fn without_user(url: &str) -> String {
    if let Some((scheme, rest)) = url.split_once("://")
        && let Some((_user, host_and_path)) = rest.rsplit_once('@')
    {
        return format!("{scheme}://{host_and_path}");
    }
    url.into()
}

/// Escapes a name from outside, so that it stays one segment of a path or one value of a query.
pub fn escaped(name: &str) -> String {
    utf8_percent_encode(name, ESCAPED).to_string()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_name_cannot_leave_its_segment() {
        assert_eq!(super::escaped("node-1.a_b"), "node-1.a_b");
        assert_eq!(super::escaped("a/b?c&d ~é"), "a%2Fb%3Fc%26d%20%7E%C3%A9");
    }
}
