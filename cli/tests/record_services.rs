//! Real software under the recorder: a server, a Go program, and sshd on a BusyBox system. And what
//! the recorder may ask of a CPU.

mod support;

use serde_json::Value;
use support::recorded::Folder;

fn whole_share(samples: &[Value]) -> f64 {
    samples.iter().filter(|sample| sample["whole"] == true).count() as f64 / samples.len() as f64
}

#[test]
#[cfg(target_arch = "x86_64")]
#[ignore = "boots a guest: make test-all runs it"]
fn extended_redis_is_recorded_under_its_own_benchmark() {
    let folder = Folder::for_host();
    // The server's first line of log after it has begun to listen lets the benchmark start.
    let script = r#"cp /usr/bin/{redis-benchmark,redis-cli,busybox} .
        cp /usr/bin/redis-check-rdb redis-server # Debian's is a link to that.
        perf-regs record x86_64 -e cpu-clock --copy redis-server --copy redis-benchmark --copy redis-cli -- ./busybox sh -c '
            ./redis-server --save "" | { ./busybox grep -q "Ready to accept"
                ./redis-benchmark -q -n 5000 -t set,get; ./redis-cli shutdown; ./busybox cat; }'"#;
    folder.run(script).is(0, "requests per second");
    let samples = folder.samples("--comm redis-server");
    let has = |name: &str| {
        samples
            .iter()
            .any(|it| it["frames"].as_array().unwrap().iter().any(|it| it["symbol"] == name))
    };
    assert!(has("processCommand") && has("tcp_sendmsg"));
    assert!(whole_share(&samples) > 0.95, "{}", whole_share(&samples));
}

/// A folder with `program`, which recurses for ever on a MIPS CPU without an FPU.
fn with_go_program() -> Folder {
    let folder = Folder::for_host();
    let script = r#"printf '%s\n' 'package main' 'var sink int' \
            'func down(n int) int { if n < 2 { return n }; return down(n-1) + down(n-2) }' \
            'func main() { for { sink += down(25) } }' >main.go
        GOCACHE=$PWD/cache GOARCH=mips GOMIPS=softfloat go build -o program main.go"#;
    folder.run(script).is(0, "");
    folder
}

#[test]
#[ignore = "boots a guest: make test-all runs it"]
fn extended_twenty_seconds_of_go_fit_a_mips_guest() {
    let folder = with_go_program();
    let ran = folder.run("perf-regs record mips --duration 20 -- ./program");
    assert!(!ran.is(0, "wrote ").stderr.contains("lost"));
    let mut samples = folder.samples("");
    // Go's runtime switches stacks, and then there is no way to the callers.
    samples.retain(|sample| sample["frames"][0]["symbol"] == "main.down");
    // The runtime, the recorder and its link have the guest's one CPU for part of the time.
    assert!(samples.len() > 12 * 499, "{} samples", samples.len());
    assert!(whole_share(&samples) > 0.99, "{}", whole_share(&samples));
}

#[test]
#[cfg(target_arch = "x86_64")]
#[ignore = "boots a guest: make test-all runs it"]
fn extended_ssh_reaches_a_busybox_guest_with_a_stock_kernel() {
    let folder = Folder::for_host();
    let script = r#"ssh-keygen -qt ed25519 -N '' -f key; cp /usr/bin/busybox .
        echo "router $(cat key.pub)" >known_hosts
        printf '%s\n' 'mkdir -p /bin /etc /run/sshd; ./busybox --install -s /bin; mv recorded /bin/daemon' \
            'printf "root::0:0::/:/bin/sh\nsshd:*:1:1::/:/bin/false\n" >/etc/passwd' \
            "exec /usr/sbin/sshd -i -f /dev/null -h $PWD/key -o AuthorizedKeysFile=$PWD/key.pub -o StrictModes=no" >boot
        copies='--copy /usr/sbin/sshd --copy key --copy key.pub --copy boot --copy recorded'
        printf '%s\n' 'IdentityFile key' 'IdentityAgent none' 'UserKnownHostsFile known_hosts' 'User root' \
            "ProxyCommand perf-regs run x86_64 --backend stock --stdin $copies -- ./busybox sh boot" >config
        perf-regs record --via 'ssh -T -F config router' -e page-faults:u -c 1 -- daemon faults 100"#;
    folder.run(script).is(0, "for 1 of its binaries").is(0, "this kernel copies 8192 bytes");
    assert_eq!(folder.faults_under("main"), 100);
}

/// Asserts that a MIPS recorder is small, and has no instruction of an FPU or of release 2.
fn check_mips(name: &str) {
    let script = format!(
        "recorder=$(perf-regs recorder {name}); stat -c %s $recorder
        mips-linux-gnu-readelf -A $recorder; mips-linux-gnu-objdump -d -m mips:isa32 $recorder"
    );
    let text = Folder::for_host()
        .run(&script)
        .is(0, "ISA: MIPS32\n")
        .is(0, "FP ABI: Soft float")
        .stdout
        .clone();
    assert!(text.lines().next().unwrap().parse::<u32>().unwrap() < 300_000);
    let is_foreign = |line: &&str| line.contains("$f") || line.contains("\t.word\t");
    assert_eq!(text.lines().find(is_foreign), None);
}

#[test]
#[ignore = "builds the recorder: make test runs it"]
fn the_mips_recorder_suits_the_oldest_cpu() {
    check_mips("mips");
}

#[test]
#[ignore = "builds the recorder: make test-all runs it"]
fn extended_every_recorder_builds_and_starts() {
    let folder = Folder::for_host();
    for build in perf_regs_record::Build::ALL {
        let qemu = match build.name {
            "mips" | "mipsel" => format!("{} -cpu 4Kc", build.name),
            "arm" => "arm -cpu arm926".into(),
            "arm64" => "aarch64".into(),
            "mips64eb" => "mips64".into(),
            name => name.into(),
        };
        folder
            .run(&format!("qemu-{qemu} $(perf-regs recorder {}) --help", build.name))
            .is(0, "Usage");
    }
    check_mips("mipsel");
}
