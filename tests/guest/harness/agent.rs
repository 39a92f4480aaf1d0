//! Our end of the root shell in image/files/usr/local/sbin/guest-agent.

use crate::support::process::Finished;
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::time::Duration;

pub struct Agent(BufReader<UnixStream>);

impl Agent {
    /// Waits for the guest to come up.
    pub fn new(stream: UnixStream) -> Self {
        stream.set_read_timeout(Some(Duration::from_secs(600))).unwrap();
        let mut agent = Self(BufReader::new(stream));
        assert_eq!(agent.receive().expect("the guest did not come up; see console.log"), "ready");
        agent
    }

    pub fn send(&mut self, script: &str) {
        // A guest that is gone shows when its answer is read.
        let _ = self.0.get_mut().write_all(format!("{script}\0").as_bytes());
    }

    pub fn try_run(&mut self, script: &str) -> io::Result<Finished> {
        self.send(script);
        Ok(Finished {
            status: self.receive()?.parse().map_err(io::Error::other)?,
            stdout: self.receive()?,
            stderr: self.receive()?,
        })
    }

    fn receive(&mut self) -> io::Result<String> {
        let mut bytes = Vec::new();
        self.0.read_until(0, &mut bytes)?;
        bytes.pop().ok_or(io::ErrorKind::UnexpectedEof)?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }
}
