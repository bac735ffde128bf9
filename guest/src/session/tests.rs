use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use perf_regs_kernel_build::Target;

use super::*;
use crate::Outcome;

/// Plays `lines` as a whole boot, after which QEMU ends or, if `hangs`, goes silent.
fn play(lines: &[String], fetch: Option<&Path>, hangs: bool) -> Result<Outcome, GuestError> {
    let (sender, events) = std::sync::mpsc::sync_channel(64);
    let lines = lines.iter().cloned().map(Event::Line);
    lines.chain((!hangs).then_some(Event::Closed)).for_each(|event| sender.send(event).unwrap());
    let timeout = Duration::from_millis(if hangs { 50 } else { 60_000 });
    let settings = Settings { timeout, ..Settings::default() };
    let mut job = Job::new(&Target::ALL[0], &[]).unwrap();
    fetch.into_iter().for_each(|path| job.fetch(path));

    let mut to_guest = io::sink();
    let session = Session::new(
        settings,
        &job,
        Fetcher::new(&job.fetches, &job.files),
        None,
        &mut to_guest,
        sender,
    );
    session
        .follow(&events)
        .and_then(Report::into_outcome)
        .map_err(|error| error.downcast().unwrap())
}

fn job(output: &[(Kind, &[u8])], files: &[(Kind, &[u8])]) -> Vec<String> {
    let mut encoder = Encoder::default();
    let messages =
        [&[(Kind::Ready, DEAF)], output, &[(Kind::Exit, &[3])], files, &[(Kind::Done, b"")]];
    messages.concat().into_iter().map(|(kind, bytes)| encoder.line(kind, bytes)).collect()
}

#[test]
fn only_a_whole_job_is_an_outcome() {
    let lines = job(&[(Kind::Stdout, b"a"), (Kind::Stdout, b"b")], &[]);
    let step = &play(&lines, None, false).unwrap().steps[0];
    assert_eq!((step.status, &step.stdout[..]), (3, &b"ab"[..]));

    let cut = play(&lines[..3], None, false).unwrap_err();
    assert!(!cut.timed_out && cut.cause.contains("cut off"), "{cut}");
    let lost = play(&[&lines[..1], &lines[2..]].concat(), None, false).unwrap_err();
    assert!(lost.cause.contains("garbled"), "{lost}");
    assert!(play(&lines[..3], None, true).unwrap_err().timed_out);
}

#[test]
fn a_panic_is_not_a_timeout() {
    let panic = |reason| {
        let lines = [job(&[], &[]).remove(0), format!("Kernel panic - not syncing: {reason}\r\n")];
        play(&lines, None, false).unwrap_err()
    };
    let error = panic("test");
    assert!(!error.timed_out && error.cause.ends_with("not syncing: test"), "{error}");
    assert!(panic("System is deadlocked on memory").cause.contains("try --memory 1024M"));
}

#[test]
fn the_guest_writes_only_what_was_asked_for_and_only_whole() {
    let folder = tempfile::tempdir().unwrap();
    let asked = folder.path().join("out");
    let send = |name: &Path, last: &[(Kind, &[u8])]| {
        let header = [&0o100_644u32.to_be_bytes(), name.as_os_str().as_bytes()].concat();
        let file = [(Kind::Fetch, &b""[..]), (Kind::File, &header), (Kind::Data, b"new")];
        job(&[], &[&file, last].concat())
    };
    for name in [Path::new("../other"), &folder.path().join("other")] {
        assert!(play(&send(name, &[]), Some(&asked), false).is_err(), "{name:?}");
    }
    let whole = send(Path::new(""), &[]);
    assert!(play(&whole, None, false).is_err());
    assert!(play(&whole[..5], Some(&asked), false).is_err());
    let unreadable = send(Path::new(""), &[(Kind::Unfetched, b"\0it broke")]);
    assert!(
        play(&unreadable, Some(&asked), false).unwrap().unfetched[0].ends_with("out: it broke")
    );
    assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 0);

    play(&whole, Some(&asked), false).unwrap();
    assert_eq!(std::fs::read(&asked).unwrap(), b"new");
}
