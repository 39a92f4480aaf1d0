//! QEMU's control socket.

use serde_json::{Value, json};
use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;

pub struct Qmp(BufReader<UnixStream>);

impl Qmp {
    pub fn new(stream: UnixStream) -> Self {
        stream.set_read_timeout(Some(std::time::Duration::from_secs(120))).unwrap();
        let mut qmp = Self(BufReader::new(stream));
        qmp.call("qmp_capabilities", json!({}));
        qmp
    }

    #[track_caller]
    pub fn call(&mut self, command: &str, arguments: Value) -> Value {
        self.try_call(command, &arguments).unwrap_or_else(|error| panic!("{command} {arguments}: {error}"))
    }

    pub fn try_call(&mut self, command: &str, arguments: &Value) -> Result<Value, Value> {
        self.0.get_mut().write_all(json!({"execute": command, "arguments": arguments}).to_string().as_bytes()).unwrap();
        // The greeting and events come in between.
        for line in (&mut self.0).lines() {
            let message: Value = serde_json::from_str(&line.unwrap()).unwrap();
            match (message.get("return"), message.get("error")) {
                (Some(result), _) => return Ok(result.clone()),
                (_, Some(error)) => return Err(error.clone()),
                _ => {}
            }
        }
        panic!("QEMU ended during {command}");
    }
}
