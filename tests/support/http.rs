//! A mock HTTP server that can also misbehave.

use std::io::{BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpListener, TcpStream, ToSocketAddrs};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Instant;

#[derive(Clone, Debug)]
pub struct Request {
    pub at: Instant,
    /// How many came before it.
    pub number: usize,
    pub path: String,
    /// The request line and the headers.
    pub head: String,
}

pub enum Reply {
    /// Sent as it is, and then the connection is closed.
    Raw(Vec<u8>),
    /// Keeps the connection open and says nothing.
    Hang,
}

impl Reply {
    pub fn new(status: u16, body: impl ToString) -> Self {
        let body = body.to_string();
        Self::Raw(
            format!("HTTP/1.1 {status} Mock\r\nContent-Length: {}\r\nConnection: close\r\n\r\n{body}", body.len())
                .into(),
        )
    }
}

/// Refuses connections once it is dropped.
pub struct Server {
    pub address: SocketAddr,
    requests: Arc<Mutex<Vec<Request>>>,
    stopping: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl Server {
    pub fn on_loopback(reply: impl FnMut(&Request) -> Reply + Send + 'static) -> Self {
        Self::at("127.0.0.1:0", reply)
    }

    pub fn at(address: impl ToSocketAddrs, mut reply: impl FnMut(&Request) -> Reply + Send + 'static) -> Self {
        let listener = TcpListener::bind(address).unwrap();
        let address = listener.local_addr().unwrap();
        let (requests, stopping) = (Arc::<Mutex<Vec<Request>>>::default(), Arc::<AtomicBool>::default());
        let (log, stop) = (requests.clone(), stopping.clone());
        let thread = thread::spawn(move || {
            let mut hanging = Vec::new();
            for mut stream in listener.incoming().flatten().take_while(|_| !stop.load(Ordering::SeqCst)) {
                stream.set_read_timeout(Some(std::time::Duration::from_secs(5))).unwrap();
                let lines = BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
                let head = lines.collect::<Vec<_>>().join("\n");
                let Some(path) = head.split(' ').nth(1).map(str::to_owned) else { continue };
                let request = Request { at: Instant::now(), number: log.lock().unwrap().len(), path, head };
                log.lock().unwrap().push(request.clone());
                match reply(&request) {
                    // The client may have seen enough and gone.
                    Reply::Raw(bytes) => drop(stream.write_all(&bytes)),
                    Reply::Hang => hanging.push(stream),
                }
            }
        });
        Self { address, requests, stopping, thread: Some(thread) }
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    pub fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.stopping.store(true, Ordering::SeqCst);
        if TcpStream::connect(self.address).is_ok() {
            let _ = self.thread.take().unwrap().join();
        }
    }
}
