//! An entry exists whole or not at all, and is made once however many ask.

use std::fs;
use std::path::Path;
use std::sync::atomic::{AtomicU32, Ordering};

use perf_regs_kernel_build::Cache;

#[test]
fn a_failed_or_killed_build_is_never_an_entry() {
    let folder = tempfile::tempdir().unwrap();
    let cache = Cache::at(folder.path()).unwrap();
    let failed = cache.entry("image", |entry| {
        fs::write(entry.join("half"), "")?;
        anyhow::bail!("the disk is full")
    });
    assert!(failed.is_err());
    // A panic skips the clean-up, as a kill does.
    let killed = || cache.entry("image", |entry| panic!("{:?}", fs::write(entry.join("half"), "")));
    assert!(std::panic::catch_unwind(killed).is_err());

    let entry = cache.entry("image", |entry| Ok(fs::write(entry.join("whole"), "")?)).unwrap();
    assert!(entry.join("whole").exists() && !entry.join("half").exists());
}

#[test]
fn runs_at_once_share_one_build() {
    let (folder, builds) = (tempfile::tempdir().unwrap(), AtomicU32::new(0));
    let asking = AtomicU32::new(0);
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                asking.fetch_add(1, Ordering::Relaxed);
                let entry = Cache::at(folder.path()).unwrap().entry("image", |entry| {
                    builds.fetch_add(1, Ordering::Relaxed);
                    // The others are on their way in.
                    while asking.load(Ordering::Relaxed) < 4 {
                        std::thread::yield_now();
                    }
                    Ok(fs::write(entry.join("whole"), "")?)
                });
                assert!(entry.unwrap().join("whole").exists());
            });
        }
    });
    assert_eq!(builds.into_inner(), 1);
}

#[test]
fn a_cache_in_use_is_not_cleaned() {
    let folder = tempfile::tempdir().unwrap();
    let user = Cache::at(folder.path()).unwrap();
    let entry = user.entry("image", |_| Ok(())).unwrap();
    assert!(Cache::at(folder.path()).unwrap().clean().is_err() && entry.exists());
    drop(user);
    Cache::at(folder.path()).unwrap().clean().unwrap();
    assert!(!entry.exists());
}

const MIB: u64 = 1 << 20;

/// Opens the cache, and uses an entry of a megabyte for each of `names`.
fn using(folder: &Path, limit: u64, names: &[&str]) -> Cache {
    let cache = Cache::at(folder).unwrap().with_limit(limit);
    for name in names {
        cache.entry(name, |it| Ok(fs::write(it.join("data"), vec![1; MIB as usize])?)).unwrap();
    }
    cache
}

fn left(folder: &Path, kind: &str) -> Vec<String> {
    let names = fs::read_dir(folder.join(format!("perf-regs-{kind}"))).unwrap();
    let mut names: Vec<_> =
        names.map(|it| it.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

#[test]
fn past_its_limit_it_drops_what_was_used_longest_ago() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    drop(using(folder, 7 * MIB / 2, &["a", "b", "c"]));
    drop(using(folder, 7 * MIB / 2, &["a"]));
    assert_eq!(left(folder, "entries"), ["a", "b", "c"]);
    drop(using(folder, 7 * MIB / 2, &["d"]));
    assert_eq!(left(folder, "entries"), ["a", "c", "d"]);

    let other_run = using(folder, u64::MAX, &[]);
    drop(using(folder, 0, &[]));
    drop(other_run);
    assert_eq!(left(folder, "entries"), ["a", "c", "d"]);
    drop(using(folder, 0, &["c"]));
    assert_eq!(left(folder, "entries"), ["c"]);
}

#[test]
fn work_folders_go_by_name_or_by_age() {
    let folder = tempfile::tempdir().unwrap();
    let cache = Cache::at(folder.path()).unwrap();
    for name in ["kept", "unwanted"] {
        fs::write(cache.work(name).unwrap().path.join("object"), "made").unwrap();
    }
    cache.remove_work(|name| name == "unwanted").unwrap();
    drop(cache);
    assert_eq!(left(folder.path(), "work"), ["kept"]);
    drop(using(folder.path(), 0, &[]));
    assert_eq!(left(folder.path(), "work"), [""; 0]);
}
