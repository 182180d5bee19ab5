//! What release 90fee7e stored, read and sent, and a program written against it. The fixtures are
//! in tests/release.

#[path = "../../release/program.rs"]
mod program;

use super::frames::framed;
use super::*;
use crate::experiments::assert_configs_load;
use rowband_client::channel::Outbound;
use rowband_client::shared::Shared;
use rowband_core::internal::array::Dtype;
use serde_json::{from_value, json};
use std::fs;
use std::io::{Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::Path;

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/release").join(name)
}

fn records(name: &str) -> Vec<Value> {
    let text = fs::read_to_string(fixture(name)).unwrap();
    assert!(!text.is_empty(), "{name}");
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn unhex(text: &Value) -> Vec<u8> {
    let text = text.as_str().unwrap();
    (0..text.len())
        .step_by(2)
        .map(|at| u8::from_str_radix(&text[at..at + 2], 16).unwrap())
        .collect()
}

/// Reads a frame's header as the protocol describes it, and not through the code under test.
fn header(from: &mut impl Read) -> Value {
    let mut length = [0; 4];
    from.read_exact(&mut length).unwrap();
    serde_json::from_reader(from.take(u32::from_le_bytes(length).into())).unwrap()
}

/// Requires every field of `old` in `new`, with a value that `agrees` under its path.
fn assert_kept(path: &str, old: &Value, new: &Value, agrees: fn(&str, &Value, &Value) -> bool) {
    match (old, new) {
        (Value::Object(old), Value::Object(new)) => old.iter().for_each(|(name, old)| {
            let new = new.get(name).unwrap_or_else(|| panic!("{path}/{name} is missing"));
            assert_kept(&format!("{path}/{name}"), old, new, agrees);
        }),
        (Value::Array(old), Value::Array(new)) if old.len() == new.len() => {
            old.iter().zip(new).for_each(|(old, new)| assert_kept(path, old, new, agrees));
        }
        _ => assert!(agrees(path, old, new), "{path} was {old}, and is {new}"),
    }
}

/// What may differ when a job is run again, by another release on another machine.
fn agrees_when_rerun(path: &str, old: &Value, new: &Value) -> bool {
    let numbers = old.as_f64().zip(new.as_f64());
    match (path.rsplit('/').next().unwrap(), numbers) {
        (_, Some(_)) if path.contains("/time_ms/") => true,
        ("refinement_steps", _) => new.is_u64(),
        ("reason" | "name" | "message" | "warnings" | "factors", _) => new.is_string(),
        // Every recorded system is well-conditioned, so these are a few roundoffs of `f32` at most.
        ("backward_error" | "error_bound", Some((old, new))) => (old - new).abs() < 1e-5,
        ("rcond", Some((old, new))) => (0.1..10.0).contains(&(new / old)),
        ("values", Some((old, new))) => (old - new).abs() <= 1e-6 * old.abs(),
        _ => old == new,
    }
}

#[test]
fn its_job_store_opens_whole() {
    let mut site = Site::new("");
    fs::create_dir(site.path("state")).unwrap();
    for path in fs::read_dir(fixture("store")).unwrap().map(|entry| entry.unwrap().path()) {
        let mut bytes = fs::read(&path).unwrap();
        if path.extension().unwrap() != "starts" {
            // Whoever runs this test takes the place of the user who made the store.
            let mut rest = &bytes[..];
            let mut header = header(&mut rest);
            header["label"]["user"] = rustix::process::geteuid().as_raw().into();
            bytes = [&framed(&header.to_string()), rest].concat();
        }
        fs::write(site.path("state").join(path.file_name().unwrap()), bytes).unwrap();
    }
    site.start();
    let arrays =
        |id| site.client().outcome(&Request::Result { id }, &[], |_| ()).map(|it| it.arrays);

    for printed in records("ended.jsonl") {
        let id = printed["id"].as_u64().unwrap();
        let (exit, report) = site.report(&format!("wait {id}"));
        let found = json!({"id": id, "exit": exit, "report": report});
        assert_kept("", &printed, &found, |_, old, new| old == new);
        let mut stored = &fs::read(fixture(&format!("store/{id}.result"))).unwrap()[..];
        header(&mut stored);
        let fetched = arrays(id).unwrap_or_default();
        assert_eq!(Vec::from_iter(fetched.iter().flat_map(|it| it.bytes().to_vec())), stored);
    }

    assert_eq!(arrays(8).unwrap()[0].to_f64(), [1.0, 2.0]);
    assert_eq!(site.report("wait 8").1["factors"], "f32");
    assert_eq!(arrays(9).unwrap()[0].to_f64(), [2.0, 5.0]);
    assert_eq!(site.detach("solve system.txt"), 10);
}

#[test]
fn its_configs_load() {
    let folder = tempfile::tempdir().unwrap();
    let mut tar = Command::new("tar");
    assert!(
        tar.arg("-xf")
            .arg(fixture("files.tar.gz"))
            .current_dir(&folder)
            .status()
            .unwrap()
            .success()
    );
    assert_configs_load(&folder.path().join("configs"));
}

#[test]
fn its_python_client_s_exchange_replays() {
    let site = Site::serving("");
    let mut socket = UnixStream::connect(site.socket()).unwrap();
    for (index, step) in records("exchange.jsonl").iter().enumerate() {
        let recreate = |recorded: &Value| {
            let (mut buffer, file) =
                Shared::create(from_value(recorded["size"].clone()).unwrap()).unwrap();
            buffer.as_mut().write_all(&unhex(&recorded["start"])).unwrap();
            (buffer, file)
        };
        let buffers: Vec<_> = step["buffers"].as_array().unwrap().iter().map(recreate).collect();
        let files: Vec<_> = buffers.iter().map(|(_, file)| file.as_fd()).collect();
        let request = [framed(step["header"].as_str().unwrap()), unhex(&step["inline"])].concat();
        Outbound { socket: &socket, files: &files }.write_all(&request).unwrap();

        let reply = header(&mut socket);
        let read = |array: &Value| {
            let dtype: Dtype = from_value(array["dtype"].clone()).unwrap();
            let shape: Vec<usize> = from_value(array["shape"].clone()).unwrap();
            let mut bytes = vec![0; dtype.bytes_in(&shape).unwrap()];
            match from_value::<Option<(usize, usize)>>(array["shared"].clone()).unwrap() {
                Some((buffer, at)) => (&buffers[buffer].0.as_ref()[at..]).read_exact(&mut bytes),
                None => socket.read_exact(&mut bytes),
            }
            .unwrap();
            Array::from_bytes(dtype, &shape, bytes.into()).to_f64()
        };
        let values: Vec<_> = reply["arrays"].as_array().unwrap().iter().map(read).collect();
        let found = json!({"reply": reply, "values": values});
        assert_kept(&format!("step {index}"), &step["answer"], &found, agrees_when_rerun);
    }
}

#[test]
fn a_program_written_against_it_still_works() {
    program::run(&Site::serving("").socket()).unwrap();
}
