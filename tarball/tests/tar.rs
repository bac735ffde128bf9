//! Holds the reader to what GNU tar makes of the same files.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use perf_regs_kernel_build::Cache;
use perf_regs_tarball::{Kind, Tarball};
use tempfile::TempDir;

/// `root/etc/db` has more pieces than one block can list.
const MAKE_ROOT: &str = r#"
    mkdir -p root/etc root/usr/bin root/empty over/etc over/lib
    for piece in $(seq 60); do echo $piece | dd of=root/etc/db bs=8K seek=$((2 * piece)) status=none; done
    truncate -s 2M root/etc/db root/etc/hole
    echo first >root/etc/a; ln root/etc/a root/etc/b; ln root/etc/a root/etc/c
    echo tool >root/usr/bin/tool; chmod 4750 root/usr/bin/tool
    echo long >"root/etc/$(printf 'long%.0s' $(seq 50))"; echo latin >root/etc/$'\xe9'
    ln -s usr/bin root/bin; ln -s usr root/lib; ln -s /bin/tool root/etc/tool; mkfifo root/pipe
    echo overlay >over/etc/a; ln -s a over/etc/c; echo file >over/empty; echo new >over/lib/new
    tar -C root --sort=name -cf plain.tar .
"#;

struct Place(TempDir);

impl Place {
    fn new() -> Self {
        let place = Self(tempfile::tempdir().unwrap());
        place.shell(MAKE_ROOT);
        place
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn shell(&self, script: &str) {
        let ran =
            Command::new("bash").args(["-euc", script]).current_dir(&self.0).output().unwrap();
        assert!(ran.status.success(), "{script}: {}", String::from_utf8_lossy(&ran.stderr));
    }

    fn open(&self, name: &str) -> Result<Tarball> {
        Tarball::open(&Cache::at(&self.path("cache"))?, &self.path(name))
    }

    /// `script` makes the tarball `it`.
    fn assert_same_as_tar(&self, script: &str) {
        self.shell(&format!(
            "rm -rf it theirs; {script}; mkdir theirs; tar -C theirs ${{options-}} -xpf it"
        ));
        let (tarball, theirs) = (self.open("it").expect(script), self.path("theirs"));
        let members = tarball.members().unwrap();
        let walk = walkdir::WalkDir::new(&theirs).sort_by_file_name().into_iter().flatten();
        let walk: Vec<_> = walk.collect();
        assert_eq!(members.len(), walk.len(), "{script}");

        let (mut our_names, mut their_names) = (BTreeMap::new(), BTreeMap::new());
        for (member, entry) in members.iter().zip(walk) {
            let (name, file) = (entry.path().strip_prefix(&theirs).unwrap(), entry.metadata());
            let (file, about) = (file.unwrap(), format!("{script}: {member:?}"));
            assert_eq!(member.path, Path::new("/").join(name), "{about}");
            assert_eq!(member.permissions, file.mode() & 0o7777, "{about}");
            match &member.kind {
                Kind::File { inode, size } => {
                    let ours = fs::read(tarball.folder().join(name)).unwrap();
                    assert!(ours == fs::read(entry.path()).unwrap(), "{about}");
                    assert_eq!((*size, i64::from(member.time)), (file.len(), file.mtime()));
                    let first = their_names.entry(file.ino()).or_insert(&member.path);
                    assert_eq!(our_names.entry(inode).or_insert(&member.path), first, "{about}");
                }
                Kind::Link(target) => assert_eq!(*target, fs::read_link(entry.path()).unwrap()),
                kind => assert_eq!(*kind == Kind::Folder, file.is_dir(), "{about}"),
            }
        }
    }
}

#[test]
fn every_format_of_tar_gives_the_same_files() {
    let place = Place::new();
    for options in [
        "--format=gnu -S",
        "--format=gnu --label=disk --incremental",
        "--format=pax --pax-option=comment=global",
        "--format=pax --sparse-version=0.0",
        "--format=pax --sparse-version=0.1",
        "--format=pax --sparse-version=1.0",
        "--format=v7 --exclude='long*' --exclude=pipe",
    ] {
        place.assert_same_as_tar(&format!("tar -C root {options} -cf it ."));
    }
}

#[test]
fn a_later_member_replaces_an_earlier_one_and_leaves_its_hard_links() {
    let place = Place::new();
    place.assert_same_as_tar("cp plain.tar it; tar -C over -rf it .");
    place.assert_same_as_tar("tar -C root -cf it . ./etc/a ./etc/b");
}

#[test]
#[ignore = "needs the compressors: make test runs it"]
fn a_compressed_tarball_may_come_in_several_parts() {
    let place = Place::new();
    place.shell("tar -C root -Scf small.tar .; split -n 3 small.tar part");
    for program in ["gzip", "xz -0", "zstd", "pzstd -q", "bzip2"] {
        let parts = format!("for part in part*; do {program} <$part; done >it");
        place.assert_same_as_tar(&format!(
            "{parts}; options=-I{}",
            program.split(' ').next().unwrap()
        ));
        place.shell("truncate -s -3 it");
        assert!(place.open("it").err().expect(program).to_string().contains("damaged"));
    }
    place.assert_same_as_tar("gzip <small.tar | dd bs=10K conv=sync iflag=fullblock >it");
}

#[test]
fn links_lead_where_they_would_on_the_device_and_never_outside() {
    let place = Place::new();
    place.shell(
        r#"mkdir outside; echo host >outside/file; ln -s "$PWD/outside" root/out; ln -s ../../.. root/up
           ln -s loop root/loop; tar -C root --owner=33 --group=34 -cf it .
           tar -P --transform='s,.*,out/file,' -rf it over/etc/a
           tar -P --transform='s,.*,../../escaped,' -rf it over/etc/a"#,
    );
    let tarball = place.open("it").unwrap();
    let read = |name| fs::read_to_string(tarball.folder().join(name)).unwrap_or_default();
    let names = ["etc/tool", "up/bin/tool", "out/file", "loop", "escaped"];
    assert_eq!(names.map(read), ["tool\n", "tool\n", "overlay\n", "", ""]);
    assert_eq!(fs::read(place.path("outside/file")).unwrap(), b"host\n");
    assert_eq!(tarball.members().unwrap()[1].owner, (33, 34));
}

#[test]
fn a_tarball_that_is_cut_anywhere_is_refused() {
    let place = Place::new();
    place.shell("tar -C root -b1 -cf whole etc/a usr/bin/tool");
    let whole = fs::read(place.path("whole")).unwrap();
    place.open("whole").unwrap();
    for end in [0, 100, 512, 514, 1024, 1536, 2048] {
        fs::write(place.path("cut"), &whole[..end]).unwrap();
        let error = place.open("cut").err().expect("it is cut");
        assert!(error.to_string().contains("damaged"), "{end}: {error}");
    }
}

#[test]
fn only_the_caller_limits_the_size() {
    let place = Place::new();
    place.shell("truncate -s 100G root/large; tar -C root --format=pax -Scf it .");
    let cache = Cache::at(&place.path("cache")).unwrap();
    let small = |_: &Path, size| {
        ensure!(size < 1 << 30, "too large");
        Ok(())
    };
    let error = Tarball::open_checked(&cache, &place.path("it"), small).err().unwrap();
    assert_eq!(error.to_string(), "too large");
    let large = place.open("it").unwrap().folder().join("large");
    assert_eq!(large.metadata().unwrap().len(), 100 << 30);
}

#[test]
#[ignore = "needs the tools for images: make test runs it"]
fn another_format_is_named_with_a_command_that_unpacks_it() {
    let place = Place::new();
    let cpio = "(cd root; find . | cpio -o -H newc)";
    for (name, script) in [
        ("a cpio archive", format!("{cpio} >\"$it\"")),
        ("a cpio archive", format!("{cpio} | gzip >\"$it\"")),
        ("a squashfs image", "mksquashfs root \"$it\"".to_owned()),
        ("ext4 image", "/sbin/mke2fs -t ext4 -d root \"$it\" 8M".to_owned()),
        ("with lz4", "lz4 <plain.tar >\"$it\"".to_owned()),
        ("with lzma", "xz -0 --format=lzma <plain.tar >\"$it\"".to_owned()),
    ] {
        place.shell(&format!("it=\"it's here\"; rm -rf \"$it\" rootfs; {script}"));
        assert!(Tarball::is_packed(&place.path("it's here")));
        let error = place.open("it's here").err().expect(name).to_string();
        assert!(error.contains(name), "{error}");
        place.shell(error.lines().last().unwrap());
        let folder = place.open("rootfs").map_or(place.path("rootfs"), |it| it.folder());
        assert_eq!(fs::read(folder.join("etc/a")).unwrap(), b"first\n", "{error}");
    }
}
