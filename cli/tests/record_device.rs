//! Recording on this machine, as itself and as a device that `sh -c` or a real sshd leads to.

mod support;

use std::fs;
use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};

use support::recorded::{FAULTS, Folder, is_fault_under};
use support::started;

const VIA: &str = "perf-regs record --via 'sh -c'";
/// Starts a process that waits for a line in the pipe `in`. Descriptor 3 has its output.
const WAITING: &str = "mkfifo in out; ./recorded threads <>in >out & exec 3<out; read -r _ <&3";

/// A script that `--via ./link` can name. `$1` is the shell line.
fn link(folder: &Folder, script: &str) {
    fs::write(folder.path().join("link"), format!("#!/bin/bash\n{script}\n")).unwrap();
    folder.run("chmod +x link").is(0, "");
}

#[test]
#[ignore = "builds the recorder: make test runs it"]
fn perf_reads_the_same_stacks_from_either_kind_of_recording() {
    let folder = Folder::for_host();
    for record in ["perf-regs record host", VIA] {
        folder.run(&format!("{record} {FAULTS} -- ./recorded faults 100")).is(0, "wrote ");
        assert_eq!(folder.faults_under("main"), 100);
        let script = folder.run("perf script --no-inline -F ip,sym");
        let names: Vec<_> = script
            .is(0, "")
            .stdout
            .lines()
            .filter_map(|line| line.split_whitespace().nth(1))
            .collect();
        let stacks =
            names.windows(4).filter(|names| *names == ["touch", "fault", "with_alloca", "main"]);
        assert_eq!((stacks.count(), &*script.stderr), (100, ""), "{record}");
    }
}

#[test]
#[ignore = "builds the recorder: make test runs it"]
fn a_program_has_its_arguments_its_streams_and_its_status() {
    let folder = Folder::for_host();
    let program = r#"sh -c 'printf "[%s]" "$@" "$A"; cat; echo oops >&2; exit 42' sh "it's" '$(id) *' $'\n\xff' ''"#;
    for record in ["perf-regs record host", VIA] {
        let ran = folder.run(&format!("echo input | {record} --stdin --env 'A=b c' -- {program}"));
        assert_eq!(ran.is(42, "oops").stdout, "[it's][$(id) *][\n\u{fffd}][][b c]input\n");
        folder.run(&format!("{record} -- sh -c 'kill -SEGV $$'")).is(139, "died of SIGSEGV");
        folder.run(&format!("{record} -- nonsense")).is(127, "cannot start nonsense");
    }
}

#[test]
#[ignore = "builds the recorder: make test runs it"]
fn a_running_process_is_recorded_with_its_old_and_new_threads() {
    let folder = Folder::for_host();
    // The recorder's own program lets the process go on, and waits for its end.
    folder
        .run(&format!("{WAITING}; {VIA} {FAULTS} -p $! -- sh -c 'echo >in; cat <&3'"))
        .is(0, "wrote ");
    assert_eq!(["in_old_thread", "in_new_thread"].map(|name| folder.faults_under(name)), [1, 1]);
}

#[test]
#[ignore = "builds the recorder: make test runs it"]
fn a_duration_leaves_a_running_process_alone_and_stops_a_program() {
    let folder = Folder::for_host();
    let start = "mkfifo out; ./recorded forever >out & trap 'kill $!' EXIT; read -r _ <out";
    folder.run(&format!("{start}; {VIA} {FAULTS} -p $! --duration 1; kill -0 $!")).is(0, "wrote ");
    assert!(folder.faults_under("main") > 0);
    let daemon = "sh -c './recorded forever & echo $! >pid'";
    folder
        .run(&format!("{VIA} {FAULTS} --duration 1 -- {daemon}; ! kill -0 $(cat pid)"))
        .is(0, "wrote ");
}

#[test]
#[ignore = "builds the recorder: make test runs it"]
fn a_binary_that_this_machine_lacks_comes_back() {
    for flags in ["", "-Wl,--build-id=none"] {
        let abi = perf_regs_kernel_build::Target::named(std::env::consts::ARCH).unwrap().native();
        let folder = Folder::for_abi(abi, flags);
        // The recorder has noted a running process's files before it starts its own program.
        let record = format!("{VIA} {FAULTS} -p $! -- sh -c 'rm recorded; echo >in; cat <&3'");
        folder.run(&format!("{WAITING}; {record}")).is(0, "for 1 of its binaries");
        folder.run("cp library.so recorded").is(0, "");
        assert_eq!(folder.faults_under("in_old_thread"), 1, "{flags}");
    }
}

#[test]
#[ignore = "builds the recorder: make test runs it"]
fn ctrl_c_keeps_the_samples() {
    let folder = Folder::for_host();
    link(&folder, r#"exec sh -c "$1""#);
    for place in ["host", "--via ./link"] {
        let child = started(
            folder.path(),
            &format!("record {place} {FAULTS} -- ./recorded forever"),
            "running",
        );
        folder.run(&format!("kill -INT -- -{}", child.id())).is(0, "");
        assert_eq!(child.wait_with_output().unwrap().status.signal(), Some(2));
        assert!(folder.faults_under("main") > 0, "{place}");
    }
}

#[test]
#[ignore = "builds the recorder: make test runs it"]
fn a_dropped_link_keeps_what_has_arrived_and_leaves_nothing_behind() {
    let folder = Folder::for_host();
    let record = format!("perf-regs record --via ./link --device-folder place {FAULTS}");
    let is_clean = "[[ -z $(ls -A place) ]]";
    link(&folder, r#"stdbuf -o0 head -c 20000 | sh -c "$1""#);
    folder.run(&format!("mkdir place; {record} -- true")).is(1, "has dropped");
    folder.run(is_clean).is(0, "");

    link(&folder, r#"sh -c "$1" | stdbuf -o0 head -c 30000"#);
    let program = "sh -c 'echo $$ >pid; exec ./recorded forever'";
    folder.run(&format!("{record} -- {program}")).is(1, "has dropped").is(1, "wrote ");
    folder.run(&format!("{is_clean}; ! kill -0 $(cat pid)")).is(0, "");
    assert!(folder.faults_under("main") > 100);
}

#[test]
#[ignore = "builds the recorder: make test runs it"]
fn a_slow_link_loses_samples_counts_them_and_takes_no_more_memory() {
    const TAKEN: usize = 30_000;
    let folder = Folder::for_host();
    // After the shell's three answers, nothing is read until the program has ended.
    link(&folder, r#"sh -c "$1" | { sed -u '/^perf-regs: received/q'; cat done; cat; }"#);
    let program =
        format!("sh -c './recorded faults {TAKEN}; grep RssAnon /proc/$PPID/status; : >done'");
    let ran =
        folder.run(&format!("mkfifo done; perf-regs record --via ./link {FAULTS} -- {program}"));
    let number_before = |text: &str, words: &str| -> usize {
        text.split(words).next().unwrap().split_whitespace().last().unwrap().parse().unwrap()
    };
    let lost = number_before(&ran.is(0, " samples were lost").stderr, " samples were lost");
    let kept = folder.samples("").iter().filter(|sample| is_fault_under(sample, "main")).count();
    assert!(kept > 0 && (TAKEN..TAKEN + 1000).contains(&(kept + lost)), "{kept} and {lost}");
    assert!(number_before(&ran.stdout, " kB") < 1024, "{}", ran.stdout);
}

#[test]
#[ignore = "builds the recorder: make test runs it"]
fn a_full_disk_keeps_what_fitted() {
    let folder = Folder::for_host();
    let record =
        format!("perf-regs recorder host; ulimit -f 2000; {VIA} {FAULTS} -- ./recorded forever");
    folder.run(&record).is(1, "could not be written").is(1, "wrote ");
    assert!(folder.faults_under("main") > 100);
    assert!(!folder.run("perf-regs report").is(0, "touch").stderr.contains("warning"));
}

#[test]
#[ignore = "builds the recorder: make test runs it"]
fn a_refusal_names_its_cause_and_its_cure() {
    let folder = Folder::for_host();
    folder.run("cp $(perf-regs recorder host) recorder; mkdir place").is(0, "");
    let failing = |error| {
        format!("strace -o /dev/null -e inject=perf_event_open:error={error} ./recorder -- true")
    };
    link(&folder, r#"exec unshare -rm sh -c "mount -t tmpfs -o $MOUNT none place; $1""#);
    let mounted = |option| {
        format!("MOUNT={option} perf-regs record --via ./link --device-folder place -- true")
    };
    let misaligned = "./recorder -e mem:0x1001/4:w -- true";
    let without_pmus = "mount -t tmpfs none /sys/bus/event_source/devices";
    for (command, words) in [
        (misaligned.into(), "check the length, the alignment"),
        (format!("unshare -rm sh -c '{without_pmus}; {misaligned}'"), "cannot sample mem:0x1001"),
        (format!("{VIA} -p 2147483647"), "there is no process 2147483647"),
        (format!("{VIA} -e nonsense -- true"), "no event `nonsense`. Try cpu-clock"),
        (failing("ENOSYS"), "CONFIG_PERF_EVENTS=y"),
        (failing("EACCES"), "kernel.perf_event_paranoid"),
        (mounted("noexec"), "place is mounted noexec: give --device-folder"),
        (mounted("size=4k"), "place has no room"),
        ("perf-regs record --via true -a".into(), "ended before the recorder had started"),
        ("perf-regs record --via 'yes --' -a".into(), "does not answer as a shell does"),
        ("perf-regs record host --cpu max -a".into(), "are for a guest"),
        (
            "./recorder -o recorded -- ./recorded".into(),
            "is not a recording, so it is not replaced",
        ),
    ] {
        folder.run(&command).is(2, words);
    }
    assert!(!folder.path().join("perf.data").exists());
}

#[test]
#[ignore = "builds the recorder: make test runs it"]
fn a_file_from_a_recorder_is_read_whole_cut_or_damaged() {
    let folder = Folder::for_host();
    folder
        .run(&format!("$(perf-regs recorder host) {FAULTS} -o by-hand -- ./recorded faults 2000"))
        .is(0, "");
    folder.run("perf-regs report by-hand").is(0, "touch");
    let whole = fs::read(folder.path().join("by-hand")).unwrap();
    fs::write(folder.path().join("perf.data"), &whole[..whole.len() * 3 / 4]).unwrap();
    folder.run("perf-regs report").is(0, "cut short").is(0, "touch");

    let (file, output) = (folder.path().join("damaged"), folder.path().join("out"));
    let convert = |bytes: &[u8]| {
        fs::write(&file, bytes).unwrap();
        let destination = perf_regs_perf_data::Destination::new(&output).unwrap();
        let saved = perf_regs_record::convert(&file, &destination, Default::default()).ok()?;
        assert!(perf_regs_perf_data::is_finished(&fs::read(saved.file).unwrap()));
        Some(saved.samples)
    };
    let (step, mut before) = (whole.len() / 25, 0);
    for place in (20..whole.len()).step_by(step) {
        let mut damaged = whole.clone();
        damaged[place] ^= 0xa5;
        convert(&damaged);

        // A cut loses only the samples after it, and each takes at least four bytes.
        let kept = convert(&whole[..place]).unwrap_or(0);
        assert!((before..=before + step as u64 / 4).contains(&kept), "{before}, then {kept}");
        before = kept;
    }
    assert!(before > 1500, "{before}");
}

/// `recorder/tests/spelling.rs` has the spellings. Here are the parts that a kernel has to see.
#[test]
#[ignore = "builds the recorder: make test runs it"]
fn events_have_perfs_rates_and_names() {
    let folder = Folder::for_host();
    for options in [
        "-F 99 -e cpu-clock:u,faults/period=7/u",
        "-e mem:0x1000:w",
        "-c 5 -e mem:0x1000:w -e faults/freq=9/",
    ] {
        let [ours, perfs] =
            ["perf-regs record host", "perf record -N -o perf.data"].map(|record| {
                let list = folder
                    .run(&format!("rm -rf perf.data*; {record} {options} -- true; perf evlist -F"));
                list.is(0, "sample_").stdout.clone()
            });
        assert_eq!(ours, perfs);
    }
}

#[test]
#[ignore = "builds the recorder: make test runs it"]
fn a_real_sshd_leads_to_a_device() {
    let folder = Folder::for_host();
    let (here, port) = (
        folder.path().display(),
        TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port(),
    );
    folder.run(&format!(
        r#"ssh-keygen -qt ed25519 -N '' -f key; [[ $EUID != 0 ]] || mkdir -p /run/sshd
        printf '%s\n' 'ListenAddress 127.0.0.1:{port}' 'HostKey {here}/key' 'AuthorizedKeysFile {here}/key.pub' \
            'StrictModes no' 'PidFile none' 'PasswordAuthentication no' 'KbdInteractiveAuthentication no' >sshd_config
        echo "[127.0.0.1]:{port} $(cat key.pub)" >known_hosts
        printf '%s\n' 'Host router' 'HostName 127.0.0.1' 'Port {port}' 'IdentityFile {here}/key' 'IdentitiesOnly yes' \
            'IdentityAgent none' 'UserKnownHostsFile {here}/known_hosts' 'RequestTTY force' >config
        mkdir bin; printf '#!/bin/sh\nexec /usr/bin/ssh -F {here}/config "$@"\n' >bin/ssh; chmod +x bin/ssh"#
    ))
    .is(0, "");
    let mut sshd = Command::new("/usr/sbin/sshd");
    let mut sshd = sshd
        .args(["-D", "-e", "-f", &format!("{here}/sshd_config")])
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut log = BufReader::new(sshd.stderr.take().unwrap()).lines().map(Result::unwrap);
    let is_up = log.any(|line| line.contains("Server listening"));
    let ran = folder.run(&format!(
        r#"mkfifo out; ./recorded forever >out & pid=$!; trap 'kill $pid' EXIT; read -r _ <out
        PATH=$PWD/bin:$PATH perf-regs record --ssh router {FAULTS} -p "$pid" --duration 1
        perf-regs report"#
    ));
    sshd.kill().and_then(|()| sshd.wait()).unwrap();
    assert!(is_up);
    ran.is(0, "touch");
}
