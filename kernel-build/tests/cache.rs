//! An entry exists whole or not at all, and is made once however many ask.

use std::fs;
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
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                let entry = Cache::at(folder.path()).unwrap().entry("image", |entry| {
                    builds.fetch_add(1, Ordering::Relaxed);
                    std::thread::sleep(std::time::Duration::from_millis(50));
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
