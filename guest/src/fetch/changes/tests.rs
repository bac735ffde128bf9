use perf_regs_kernel_build::Target;
use tempfile::TempDir;

use super::*;
use crate::Stop;
use crate::initramfs;
use crate::memory::Memory;

/// A run with `--copy work --fetch work`. Beside `work` is the folder `outside`.
struct Run {
    folder: TempDir,
    changes: Changes,
    report: Report,
}

impl Run {
    /// `work` has the files `a`, `b` and `c`, and links to `outside` and to the file in it.
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let work = folder.path().join("work");
        for name in ["work/a", "work/b", "work/c", "outside/file"] {
            files::replace(&folder.path().join(name), b"old").unwrap();
            fs::set_permissions(folder.path().join(name), Permissions::from_mode(0o644)).unwrap();
        }
        symlink("../outside", work.join("far")).unwrap();
        symlink("../outside/file", work.join("far-file")).unwrap();

        let mut tree = Tree::new(Memory::new(&Target::ALL[0], None).unwrap());
        tree.copy(&work, Path::new("/work")).unwrap();
        let mut changes = Changes::new(&work, "/work".into(), false);
        initramfs::write(&tree, &mut Vec::new(), |path, node, bytes| {
            changes.given(path, node, bytes)
        })
        .unwrap();
        Self { folder, changes, report: Report::default() }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join("work").join(name)
    }

    fn send(&mut self, name: &str, kind: Type, permissions: u32, content: &str) {
        let entry = Entry { name: name.into(), kind, permissions, content: content.into() };
        self.changes.take(&entry, &mut self.report);
    }

    fn send_file(&mut self, name: &str, content: &str) {
        self.send(name, Type::File, 0o644, content);
    }

    fn read<const N: usize>(&self, names: [&str; N]) -> [String; N] {
        names.map(|name| fs::read_to_string(self.path(name)).unwrap_or("none".to_owned()))
    }
}

#[test]
fn each_side_keeps_its_own_edits() {
    let mut run = Run::new();
    for name in ["a", "c", "made"] {
        fs::write(run.path(name), "host's").unwrap();
    }
    fs::write(run.path("c.guest"), "earlier").unwrap();
    run.send_file("a", "old");
    for name in ["b", "c", "made"] {
        run.send_file(name, "guest");
    }

    assert_eq!(run.read(["a", "a.guest", "b", "b.guest"]), ["host's", "none", "guest", "none"]);
    assert_eq!(run.read(["c", "c.guest", "c.guest2"]), ["host's", "earlier", "guest"]);
    assert_eq!(run.read(["made", "made.guest"]), ["host's", "guest"]);
    assert_eq!(run.report.notes.len(), 2, "{:?}", run.report.notes);
}

#[test]
fn what_the_guest_never_had_is_kept_unless_it_was_named() {
    let mut run = Run::new();
    for content in ["one", "two", "one", "one", "two", "three"] {
        run.changes = Changes::new(&run.path(""), "/work".into(), false);
        run.send_file("a", content);
    }
    let names = ["a", "a.old", "a.old2", "a.old3", "a.old4"];
    assert_eq!(run.read(names), ["three", "old", "one", "two", "none"]);
    assert!(run.report.notes[0].ends_with("work/a.old") && run.report.notes.len() == 5);

    run.changes = Changes::new(&run.path("b"), "/work/b".into(), false);
    run.send_file("", "guest");
    assert_eq!(run.read(["b", "b.old"]), ["guest", "none"]);
}

#[test]
fn a_roots_untouched_file_comes_back_but_replaces_nothing() {
    let mut run = Run::new();
    run.changes = Changes::new(&run.path(""), "/etc".into(), true);
    let content = Content::Data(Vec::new());
    let node = Node { content, permissions: 0o644, owner: (0, 0), time: 0, from_root: true };
    for (name, content) in [("a", "root's"), ("b", "changed"), ("new", "root's")] {
        run.changes.given(&Path::new("/etc").join(name), &node, b"root's");
        run.send_file(name, content);
    }
    let names = ["a", "a.guest", "b", "b.old", "new"];
    assert_eq!(run.read(names), ["old", "root's", "changed", "old", "root's"]);
}

#[test]
fn a_file_that_the_host_removed_stays_removed() {
    let mut run = Run::new();
    ["a", "b"].iter().for_each(|name| fs::remove_file(run.path(name)).unwrap());
    run.send_file("a", "old");
    run.send_file("b", "guest");
    assert_eq!(run.read(["a", "a.guest", "b", "b.guest"]), ["none", "none", "none", "guest"]);
}

#[test]
fn a_stopped_guest_replaces_nothing() {
    let mut run = Run::new();
    run.report.stop = Some(Stop::Signal(2));
    run.send_file("a", "half");
    run.send_file("new", "half");
    assert_eq!(run.read(["a", "a.guest", "new"]), ["old", "half", "half"]);
}

#[test]
fn links_permissions_and_empty_folders_come_back() {
    let mut run = Run::new();
    run.send("a", Type::File, 0o751, "old");
    run.send("link", Type::Link, 0o777, "a");
    run.send("empty", Type::Folder, 0o700, "");
    run.send("closed", Type::Folder, 0o555, "");
    run.send_file("closed/file", "guest");
    let paths = ["a", "empty", "closed", "link"].map(|name| run.path(name));
    assert_eq!(run.read(["closed/file"]), ["guest"]);
    run.changes.finish(&mut run.report);

    let modes = paths.each_ref().map(|path| fs::symlink_metadata(path).unwrap().mode());
    assert_eq!(modes, [0o100_751, 0o040_700, 0o040_555, 0o120_777]);
    assert_eq!(fs::read_link(&paths[3]).unwrap(), Path::new("a"));
    fs::set_permissions(&paths[2], Permissions::from_mode(0o700)).unwrap();
}

#[test]
fn nothing_is_written_through_a_link() {
    let mut run = Run::new();
    let mut inner = Changes::new(&run.path("planted/deep/file"), "/file".into(), false);
    run.send("far", Type::Folder, 0o777, "");
    run.send_file("far/file", "guest");
    run.send_file("far-file", "guest");
    run.send("planted", Type::Link, 0o777, "../outside");
    run.send_file("planted/file", "guest");
    let entry =
        Entry { name: "".into(), kind: Type::File, permissions: 0o644, content: Vec::new() };
    inner.take(&entry, &mut run.report);

    assert_eq!(run.read(["../outside/file", "far-file"]), ["old", "old"]);
    assert_eq!(fs::read_dir(run.path("../outside")).unwrap().count(), 1);
    assert_eq!(run.read(["far.guest/file", "far-file.guest", "planted.guest/file"]), ["guest"; 3]);
    assert!(run.report.outcome.unfetched[0].contains("has become a link"));
}
