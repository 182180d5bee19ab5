//! Broken frames and ill-mannered clients cost their own connection only.

use super::*;
use rowband_client::channel::Outbound;
use rowband_client::frame::{self, Header, Limits};
use rowband_client::shared::Shared;
use rowband_scheduler::report::Code;
use rustix::fs::{MemfdFlags, ftruncate, memfd_create};
use std::io::{Read, Write};
use std::net::Shutdown;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;

pub fn framed(header: &str) -> Vec<u8> {
    [&(header.len() as u32).to_le_bytes(), header.as_bytes()].concat()
}

/// A request to run, with these further fields.
fn run(fields: &str) -> Vec<u8> {
    framed(&format!(r#"{{"version":1,"type":"run",{fields}}}"#))
}

fn with_array(shape: &str, more: &str) -> Vec<u8> {
    run(&format!(r#""arrays":[{{"dtype":"f64","shape":{shape}{more}}}]"#))
}

/// A solve whose only array is filling, and some `marks` after it.
fn filling(shape: &str, offset: usize, marks: &[u64]) -> Vec<u8> {
    let array = format!(r#"{{"dtype":"f64","shape":{shape},"shared":[0,{offset}]}}"#);
    let mut bytes = run(&format!(r#""filling":true,"arrays":[{array}]"#));
    bytes.extend(marks.iter().flat_map(|mark| mark.to_le_bytes()));
    bytes
}

/// The code of the error, if any, with which the daemon hangs up.
fn last_word(mut socket: UnixStream) -> Code {
    let reply = Header::read(&mut socket, Limits::TRUSTING).map(|header| header.message);
    assert!(!matches!(socket.read(&mut [0]), Ok(1)));
    if let Ok(Reply::Error(error)) = reply { error.code } else { reply.unwrap_err().code }
}

#[test]
fn a_bad_frame_is_refused() {
    let site = Site::serving("job_mib: 100");
    let mut bystander = site.client();
    let sealed = Shared::create(64).unwrap().1;
    let huge = Shared::create(1 << 40).unwrap().1;
    let unsealed = memfd_create("test", MemfdFlags::CLOEXEC).unwrap();
    ftruncate(&unsealed, 64).unwrap();
    let file = std::fs::File::open(site.path("system.txt")).unwrap();
    let in_buffer = |shape| with_array(shape, r#","shared":[0,0]"#);
    let overlapping = r#""results":0,"arrays":[{"dtype":"u8","shape":[1],"shared":[0,0]}]"#;
    let cases: &[(Vec<u8>, &[BorrowedFd], &str)] = &[
        (b"GET / HTTP/1.1\r\n\r\n".to_vec(), &[], "too_large"),
        (framed(""), &[], "protocol"),
        (framed(&"[".repeat(50_000)), &[], "protocol"),
        (framed(r#"{"version":2,"type":"status"}"#), &[], "version"),
        (framed(r#"{"version":1,"type":"dance"}"#), &[], "protocol"),
        (run(r#""colour":1"#), &[], "protocol"),
        (run(r#""trace":false"#)[..20].to_vec(), &[], "disconnected"),
        (with_array("[2]", ""), &[], "disconnected"),
        (with_array("[-1]", ""), &[], "protocol"),
        (with_array("[4294967296,4294967296]", ""), &[], "protocol"),
        (with_array("[3000,3000]", ""), &[], "too_large"),
        (with_array("[1000000000000,0,0]", ""), &[], "too_large"),
        (in_buffer("[4000,4000]"), &[sealed.as_fd()], "too_large"),
        (in_buffer("[1]"), &[huge.as_fd()], "too_large"),
        (in_buffer("[9]"), &[sealed.as_fd()], "protocol"),
        (in_buffer("[1]"), &[unsealed.as_fd()], "protocol"),
        (in_buffer("[1]"), &[file.as_fd()], "protocol"),
        (in_buffer("[1]"), &[], "protocol"),
        (in_buffer("[1]"), &[sealed.as_fd(); 2], "protocol"),
        (with_array("[1]", r#","shared":[0,18446744073709551615]"#), &[sealed.as_fd()], "protocol"),
        (run(r#""results":1"#), &[sealed.as_fd()], "protocol"),
        (run(overlapping), &[sealed.as_fd()], "protocol"),
        (run(r#""filling":true"#), &[], "protocol"),
        (filling("[2,2]", 8, &[]), &[sealed.as_fd()], "protocol"),
        (filling("[2,2]", 0, &[8, 8]), &[sealed.as_fd()], "protocol"),
        (filling("[2,2]", 0, &[33]), &[sealed.as_fd()], "protocol"),
        (filling("[2,2]", 0, &[8]), &[sealed.as_fd()], "disconnected"),
        (filling("[4]", 0, &[8]), &[sealed.as_fd()], "disconnected"),
    ];
    for (index, (bytes, files, code)) in cases.iter().enumerate() {
        let socket = UnixStream::connect(site.socket()).unwrap();
        Outbound { socket: &socket, files }.write_all(bytes).unwrap();
        socket.shutdown(Shutdown::Write).unwrap();
        assert_eq!(last_word(socket), *code, "case {index}");
        solve_well(&mut bystander, &system(3, None, 0));
    }
    assert!(!site.log().contains("panic"), "{}", site.log());
}

#[test]
fn a_client_that_stalls_or_never_reads_is_dropped_and_an_idle_one_is_not() {
    let site = Site::serving("stall_seconds: 1, idle_seconds: 1, connections_per_user: 3");
    let mut idle = site.client();
    solve_well(&mut idle, &system(200, None, 0));
    let [mut stalled, deaf] = [(); 2].map(|()| UnixStream::connect(site.socket()).unwrap());
    assert_eq!(site.client().ask(&Request::Status).unwrap_err().code, "connections");
    stalled.write_all(&with_array("[2]", "")).unwrap();
    let spec = JobSpec { operation: "matmul".into(), ..JobSpec::default() };
    let inputs = [[600, 1], [1, 600]].map(|shape| Array::new(&shape, vec![1.0; 600]));
    frame::write(&deaf, &Request::Run(spec), &inputs, None).unwrap();
    assert_eq!(last_word(stalled), "stalled");
    let maps = format!("/proc/{}/maps", site.pid().as_raw_nonzero());
    eventually(|| !std::fs::read_to_string(&maps).unwrap().contains("memfd:rowband"));
    eventually(
        || matches!(idle.ask(&Request::Status), Ok(Reply::Status(now)) if now.connections == 1),
    );
    solve_well(&mut idle, &system(200, None, 1));
}

#[test]
fn a_solve_starts_on_a_matrix_that_is_filling_and_reads_no_row_early() {
    const ORDER: usize = 300;
    let site = Site::serving("");
    let [a, b] =
        [Kind::Uniform, Kind::Vector].map(|kind| Recipe::new(ORDER, 1).make(kind).unwrap());
    let (mut shared, file) = Shared::create(a.byte_len()).unwrap();
    let mut socket = UnixStream::connect(site.socket()).unwrap();
    let header = run(&format!(
        r#""filling":true,"options":{{"band_height":32}},"arrays":[
        {{"dtype":"f64","shape":[{ORDER},{ORDER}],"shared":[0,0]}},{{"dtype":"f64","shape":[{ORDER}]}}]"#
    ));
    for is_abandoned in [false, true] {
        // A row that was read too soon would be NaN.
        shared.as_mut().fill(0xff);
        let frame = [&header[..], b.bytes()].concat();
        Outbound { socket: &socket, files: &[file.as_fd()] }.write_all(&frame).unwrap();
        for rows in [100, 101, 299, ORDER].into_iter().take(4 - usize::from(is_abandoned)) {
            let mark = 8 * ORDER * rows;
            shared.as_mut()[..mark].copy_from_slice(&a.bytes()[..mark]);
            socket.write_all(&(mark as u64).to_le_bytes()).unwrap();
            eventually(|| rows == ORDER || site.overview().devices[0].reserved_bytes > 0);
            // It holds up no other job meanwhile.
            solve_well(&mut site.client(), &system(100, None, 0));
        }
        if !is_abandoned {
            let reply = Header::<Reply>::read(&mut socket, Limits::TRUSTING).unwrap();
            assert!(error_over_bound(&a, &b, &reply.arrays(&mut socket, &[]).unwrap()[0]) <= 1.0);
        }
    }
    socket.shutdown(Shutdown::Write).unwrap();
    assert_eq!(last_word(socket), "disconnected");
    eventually(|| site.overview().devices[0].reserved_bytes == 0);
}
