//! Servers that fail. `cli/tests/debuginfod.rs` has the real one.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::mpsc::{self, Receiver};
use std::thread;

use perf_regs_unwind::Debuginfod;

use crate::builder::Builder;
use crate::made::frames;

/// A server on the loopback interface that has no files, and a message for each request. One that
/// is broken resets the connection, by closing it before it has read the request.
fn serve(is_broken: bool) -> (String, Receiver<()>) {
    let (listener, (sender, requests)) =
        (TcpListener::bind("127.0.0.1:0").unwrap(), mpsc::channel());
    let url = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            stream.peek(&mut [0]).unwrap();
            sender.send(()).unwrap();
            if !is_broken {
                BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
                stream.write_all(b"HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n").unwrap();
            }
        }
    });
    (url, requests)
}

#[test]
#[ignore = "needs debuginfod's client: make test runs it"]
fn a_server_that_fails_is_asked_once_and_one_that_lacks_a_file_goes_on() {
    const MMAP_BUILD_ID: u16 = 1 << 14;
    let mut recording = Builder::empty();
    for id in 1..=3 {
        let identity = [&[20, 0, 0, 0][..], &[id; 20]].concat();
        recording.program_as(&format!("/absent/{id}"), MMAP_BUILD_ID, &identity).leaf();
    }
    let (broken, empty) = (serve(true), serve(false));
    // With several servers, each is first tried alone.
    for (servers, requests) in [(vec![&broken], [1, 0]), (vec![&broken, &empty], [1, 4])] {
        let cache = tempfile::tempdir().unwrap();
        let urls = servers.iter().map(|server| server.0.clone()).collect();
        let debuginfod = Debuginfod { urls, cache: Some(cache.path().join("cache")) };
        let summary = frames(&recording, |options| options.debuginfod = debuginfod).1;
        assert_eq!([&broken, &empty].map(|server| server.1.try_iter().count()), requests);
        assert!(summary.contains(&format!("debuginfod at {} failed", broken.0)), "{summary}");
    }
}
