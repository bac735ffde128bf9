//! Binaries and names from elfutils' debuginfod.

mod support;

use std::process::Command;

use support::run;

/// The server listens on every interface, so it gets a network that has only the loopback one. It
/// ends with the script, which is the first process of its namespace.
const SCRIPT: &str = r#"
    /sbin/ip link set lo up
    serve() { debuginfod -vvv --database=:memory: --port="$1" -F served 2>"log$1" & }
    await() { exec {log}<"log$1"; local seen=0
              while ((seen < 2)) && read -ru $log line; do
                  [[ $line != *'started http server'* && $line != *'recorded buildid'* ]] || ((++seen))
              done; cat <&$log >/dev/null & }
    unwind() { echo "$1: $("$PERF_REGS" unwind "$TINY.data" -f folded "${@:2}" 2>&1 | tr '\n' ' ')"; }

    mkdir served stripped; mkfifo log8001 log8002; cp "$TINY" served; strip "$TINY" -o stripped/tiny
    serve 8001; await 8001
    serve 8002; silent=$!; await 8002; kill -STOP $silent
    export DEBUGINFOD_CACHE_PATH=$PWD/cache no_proxy='*'
    DEBUGINFOD_URLS= unwind nothing
    DEBUGINFOD_URLS=http://127.0.0.1:8001 unwind binary
    DEBUGINFOD_URLS= unwind cache
    rm -r cache
    DEBUGINFOD_URLS=http://127.0.0.1:8001 unwind names --sysroot stripped
    rm -r cache
    DEBUGINFOD_URLS=http://127.0.0.1:8002 DEBUGINFOD_TIMEOUT=1 unwind silent
"#;

#[test]
#[ignore = "needs debuginfod: make test runs it"]
fn a_server_gives_a_binary_or_its_names_and_the_cache_keeps_them() {
    let folder = tempfile::tempdir().unwrap();
    let mut command = Command::new("unshare");
    command.args(["--map-root-user", "--net", "--pid", "--kill-child", "bash", "-euc", SCRIPT]);
    command.env(
        "TINY",
        concat!(env!("CARGO_MANIFEST_DIR"), "/../unwind/tests/fixtures/x86_64-x86-64"),
    );
    let ran = run(command.env("PERF_REGS", env!("CARGO_BIN_EXE_perf-regs")).current_dir(&folder));

    let named = ran.is(0, "").stdout.lines().filter(|line| line.contains("middle;inner;leaf"));
    let named: Vec<_> = named.filter_map(|line| line.split(':').next()).collect();
    assert_eq!(named, ["binary", "cache", "names"], "{}", ran.stdout);
    ran.is(0, "debuginfod at http://127.0.0.1:8002 failed");
}
