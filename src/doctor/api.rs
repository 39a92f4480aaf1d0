//! JSON over HTTPS, within limits, for the cluster and the cloud.

use crate::duration::{Deadline, Wait};
use crate::sys::read_at_most;
use crate::text::quoted;
use reqwest::blocking::{Client, RequestBuilder, Response};
use reqwest::header::{ACCEPT, CONTENT_TYPE};
use serde_json::Value;
use std::error::Error;
use std::fmt;
use std::time::Duration;

/// Room for the pods of a full node.
pub const REPLY_LIMIT: u64 = 32 << 20;
/// A value takes up to a few hundred bytes once parsed, however short it is in the answer.
const MOST_VALUES: usize = 1_000_000;
const REQUEST_LIMIT: Duration = Duration::from_secs(15);
/// For all the requests of one view.
const VIEW_LIMIT: Wait = Wait::seconds(60);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cause {
    Unreachable,
    Untrusted,
    Status(u16),
    Garbled,
}

#[derive(Debug)]
pub struct Failure {
    pub cause: Cause,
    text: String,
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl Error for Failure {}

impl Failure {
    pub fn garbled(url: &str, what: impl fmt::Display) -> Self {
        Self { cause: Cause::Garbled, text: format!("{}: {what}", without_user(url)) }
    }
}

pub struct Api {
    client: Client,
    /// The header that carries the token.
    token: Option<(&'static str, String)>,
    /// A server may quote the request in its complaint.
    secrets: Vec<String>,
    deadline: Deadline,
}

impl Api {
    pub fn new(client: Client, secrets: Vec<String>) -> Self {
        Self { client, token: None, secrets, deadline: VIEW_LIMIT.start() }
    }

    pub fn authorize(&mut self, header: &'static str, scheme: &str, token: &str) {
        self.token = Some((header, format!("{scheme}{token}")));
        self.secrets.push(token.into());
    }

    pub fn restart_clock(&mut self) {
        self.deadline = VIEW_LIMIT.start();
    }

    pub fn get(&self, url: &str) -> Result<Value, Failure> {
        json(url, self.stream(url, self.time_left())?)
    }

    /// None if the answer has one of these statuses.
    pub fn get_unless(&self, url: &str, statuses: &[u16]) -> Result<Option<Value>, Failure> {
        match self.get(url) {
            Err(Failure { cause: Cause::Status(status), .. }) if statuses.contains(&status) => Ok(None),
            other => other.map(Some),
        }
    }

    pub fn stream(&self, url: &str, limit: Duration) -> Result<Response, Failure> {
        self.send(url, self.client.get(url).timeout(limit))
    }

    pub fn post(&self, url: &str, body: &Value) -> Result<Response, Failure> {
        let request = self.client.post(url).header(CONTENT_TYPE, "application/json").body(body.to_string());
        self.send(url, request.timeout(self.time_left()))
    }

    fn time_left(&self) -> Duration {
        self.deadline.remaining().min(REQUEST_LIMIT)
    }

    fn send(&self, url: &str, mut request: RequestBuilder) -> Result<Response, Failure> {
        let url = without_user(url);
        log::debug!("asking {url}");
        if let Some((header, value)) = &self.token {
            request = request.header(*header, value);
        }
        let failure = |cause, what: String| Failure { cause, text: format!("{url}: {what}") };
        let response = request.header(ACCEPT, "application/json").send().map_err(|error| {
            let root = std::iter::successors(Some(&error as &dyn Error), |&error| error.source()).last();
            match root.map(ToString::to_string).unwrap_or_default() {
                _ if error.is_timeout() => failure(Cause::Unreachable, "no answer in time".into()),
                why if error.is_builder() => failure(Cause::Garbled, why),
                why if why.contains("invalid peer certificate") => failure(Cause::Untrusted, why),
                why => failure(Cause::Unreachable, why),
            }
        })?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let said = json(&url, response).ok().and_then(|body| self.complaint(&body)).unwrap_or_default();
        Err(failure(Cause::Status(status.as_u16()), format!("HTTP {status}{said}")))
    }

    /// Kubernetes has the message at the top, and OpenStack one level down.
    fn complaint(&self, body: &Value) -> Option<String> {
        let message = [body].into_iter().chain(body.as_object()?.values()).find_map(|part| part["message"].as_str())?;
        let secrets = self.secrets.iter().filter(|secret| !secret.is_empty());
        Some(format!(" {}", quoted(&secrets.fold(message.to_owned(), |text, secret| text.replace(secret, "********")))))
    }
}

pub fn json(url: &str, response: Response) -> Result<Value, Failure> {
    let bytes = read_at_most(response, REPLY_LIMIT, "the answer").map_err(|error| Failure::garbled(url, error))?;
    parse(&bytes).map_err(|why| Failure::garbled(url, why))
}

pub fn parse(bytes: &[u8]) -> Result<Value, String> {
    if bytes.iter().filter(|byte| matches!(byte, b',' | b'[' | b'{')).nth(MOST_VALUES).is_some() {
        return Err(format!("the answer has more than {MOST_VALUES} values"));
    }
    serde_json::from_slice(bytes).map_err(|_| "the answer is not JSON".into())
}

/// A URL may hold a password before its host.
pub fn without_user(url: &str) -> String {
    match url.split_once("://").and_then(|(scheme, rest)| Some((scheme, rest.rsplit_once('@')?.1))) {
        Some((scheme, rest)) => format!("{scheme}://{rest}"),
        None => url.into(),
    }
}

/// Outside text as one segment of a path.
pub fn segment(name: &str) -> String {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-._".contains(&byte);
    name.bytes().map(|byte| if is_plain(byte) { char::from(byte).into() } else { format!("%{byte:02X}") }).collect()
}

pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// None for an empty string too.
pub fn text(value: &Value) -> Option<String> {
    value.as_str().filter(|text| !text.is_empty()).map(Into::into)
}
