//! Go programs without symbols and DWARF, held to the same programs with them.

use perf_regs_uapi::x86::Reg;

use crate::builder::words;
use crate::made::{Place, frames, function, in_detail, mapped};

const PROGRAM: &str = "package main
    var kept [][]int
    func size(n int) int { return n%7 + 1 }
    func allocate(n int) {
        kept = append(kept, make([]int, size(n)))
    }
    func main() { for n := 0; n < 9; n++ { allocate(n) } }";

#[test]
#[ignore = "needs Go: make test runs it"]
fn gos_own_table_gives_the_names_lines_and_frames_that_dwarf_gives() {
    let place = Place::new(&format!(
        "echo '{PROGRAM}' >main.go; export GOARCH=amd64 CGO_ENABLED=0
         go build -o full/app main.go; mkdir stripped; strip full/app -o stripped/app"
    ));
    let (file, mut samples) = (place.path("full/app"), 0);
    let (mut recording, _) = mapped(&file, "/app");
    // Each word of the stack returns into another place in `main.main`, whose frame is then too
    // large.
    let main = function(&file, "main.main");
    let returns: Vec<u64> = (1..64).map(|word| main.start + word).collect();
    for name in ["main.main", "runtime.growslice", "runtime.mallocgc"] {
        for ip in function(&file, name).step_by(3) {
            recording
                .sample(|it| (it.ip, *it.register(Reg::Ip), it.stack) = (ip, ip, words(&returns)));
            samples += 1;
        }
    }
    let callers = |root| {
        let mut unwinder = crate::unwinder(&recording, |it| it.sysroots = vec![place.path(root)]);
        let next = || Some(unwinder.next_trace().unwrap()?.frames().nth(1)?.address);
        std::iter::from_fn(next).collect::<Vec<_>>()
    };
    assert_eq!(callers("stripped").len(), samples);
    assert_eq!(callers("stripped"), callers("full"));

    let [full, stripped] =
        ["full", "stripped"].map(|it| frames(&recording, in_detail(place.path(it))).0);
    assert!(stripped.iter().any(|it| {
        it.starts_with("main.size main.go:3 < main.allocate main.go:5 < main.main main.go:7")
    }));
    let different: Vec<_> = full.iter().zip(&stripped).filter(|(a, b)| a != b).collect();
    assert!(
        different.is_empty(),
        "{} of {samples}: {:#?}",
        different.len(),
        &different[..different.len().min(5)]
    );
}
