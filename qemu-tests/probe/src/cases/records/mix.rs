//! Several events at once, with random fields, masks, sizes and periods.

use fastrand::Rng;
use perf_regs_uapi::RegMask;
use perf_regs_uapi::sample::{context, field};

use super::{LATER_FIELDS, STRAY_FAULT};
use crate::cases::vectors::{self, Planted};
use crate::cases::{Context, Observed, values};
use crate::machine::Plan;
use crate::outcome::{Result, Stop, ensure};
use crate::perf::{Attr, HEADER, LONGEST, Sampler, Taken, flag, pmu};
use crate::workload::{Plant, ROW_BYTES, ROWS, Rows, Task};

const EARLIER_FIELDS: [u64; 10] = [
    field::IDENTIFIER,
    field::TID,
    field::TIME,
    field::READ,
    field::CALLCHAIN,
    field::ID,
    field::CPU,
    field::PERIOD,
    field::STREAM_ID,
    field::RAW,
];

/// One of the events that are open together.
struct Member {
    attr: Attr,
    sampler: Sampler,
    id: Option<u64>,
}

/// What the task does while they are.
struct Scene {
    rows: Rows,
    /// The rows as they stand in its memory.
    image: Vec<u8>,
    stray_sp: u64,
    end_of_memory: u64,
    vectors: Option<Planted>,
}

pub fn random_events(cx: &mut Context) -> Observed {
    let Plan { records, seed } = cx.machine.mix;
    let rng = &mut Rng::with_seed(seed);
    let mut task = cx.workload.spawn()?;
    let end_of_memory = super::end_of_user_memory(&mut task)?;
    let sets = vectors::served_sets(cx);
    let mut checked = 0;
    while checked < records {
        let stray_sp = match rng.bool() {
            true => task.hello.rows + rng.u64(..(ROWS * ROW_BYTES) as u64),
            false => end_of_memory - rng.u64(1..70_000),
        };
        let rows = task.plant(Plant::store_by_row(&task.hello).stray_sp(stray_sp))?;
        let vectors =
            rng.choice(&sets).map(|&set| Planted::new(cx.kernel, &mut task, set)).transpose()?;
        let scene = Scene { image: rows.image(), rows, stray_sp, end_of_memory, vectors };
        let attrs: Vec<_> = (0..rng.usize(2..=5))
            .map(|_| match (random_attr(rng, cx.mask()), &scene.vectors) {
                (attr, Some(planted)) if rng.bool() => planted.add_some(attr, rng),
                (attr, _) => attr,
            })
            .collect();
        checked += play(&mut task, &scene, &attrs).inspect_err(|_| {
            cx.note(format_args!("seed {seed}, after {checked} records, sp {stray_sp:#x}"));
            attrs.iter().for_each(|attr| cx.note(format_args!("{attr:x?}")));
        })?;
    }
    cx.note(format_args!("samples: {checked}, with seed {seed}"));
    Ok("each record is its own event's".into())
}

fn random_attr(rng: &mut Rng, registers: RegMask) -> Attr {
    let mut attr = if rng.u8(..4) == 0 { pmu::cpu_clock() } else { pmu::page_faults() };
    attr.period *= rng.u64(1..=3);
    attr.read_format = rng.u64(..16);
    attr = attr.with(flag::EXCLUDE_CALLCHAIN_KERNEL);
    // Without these two a record can be parsed, but its values are not known.
    if rng.u8(..8) != 0 {
        attr = attr.fields(field::IP | field::ADDR);
    }
    let others = EARLIER_FIELDS.into_iter().chain(LATER_FIELDS).filter(|_| rng.u8(..3) == 0);
    attr = others.fold(attr, Attr::fields);
    for ask in [Attr::regs_user, Attr::regs_intr] {
        let (some, fewer) = (rng.u64(..), rng.u64(..));
        let bits = [0, some & fewer, some, u64::MAX][rng.usize(..4)];
        let mask = registers & RegMask::from_bits(bits);
        attr = if mask.is_empty() { attr } else { ask(attr, mask) };
    }
    match rng.u8(..8) {
        0 => attr.stack(LONGEST as u32 - 8 * rng.u32(..100)),
        1..5 => attr.stack(8 * rng.u32(..200)),
        _ => attr,
    }
}

/// Opens the events, runs the task for a while, and returns how many records it checked.
fn play(task: &mut Task, scene: &Scene, attrs: &[Attr]) -> Result<usize> {
    let open = |&attr: &Attr| Ok(Member { sampler: task.target().sample(&attr)?, attr, id: None });
    let mut members = attrs.iter().map(open).collect::<Result<Vec<_>>>()?;
    let mut checked = 0;
    for actions in [STRAY_FAULT, values::FAULT, STRAY_FAULT, values::FAULT] {
        task.run(actions, ROWS / 2)?;
        for Member { attr, sampler, id } in &mut members {
            checked += sampler.drain(|taken| {
                *id = id.or(taken.id);
                ensure!(taken.id == *id, "another event's id", "{:?}, then {:?}", id, taken.id);
                check(task, scene, attr, taken)
            })?;
        }
    }
    let mut ids: Vec<_> = members.iter().filter_map(|member| member.id).collect();
    ids.sort_unstable();
    ensure!(ids.is_sorted_by(|a, b| a < b), "another event's id", "the events have ids {ids:?}");
    Ok(checked)
}

/// The sampler has already held the record's size against the event's fields.
fn check(task: &Task, scene: &Scene, attr: &Attr, taken: &Taken) -> Result {
    let (hello, rows, ip) = (task.hello, &scene.rows, taken.ip());
    ensure!(taken.tid.is_none_or(|tid| tid == task.pid()), "wrong TID", "TID is {:?}", taken.tid);
    // Only a fault tells its row.
    let Some(row) = taken.addr.and_then(|address| rows.stored_by(address)) else { return Ok(()) };
    scene.vectors.iter().try_for_each(|planted| planted.check_row(taken, row))?;
    let (expect, sp) = match ip {
        _ if ip == hello.store.start => (rows.at(ip), rows.value(row, task.abi.numbering.sp)),
        _ if ip == hello.stray.start => (super::stray(task, rows, scene.stray_sp), scene.stray_sp),
        _ => return Err(Stop::fail("wrong IP", format!("a store's fault has IP {ip:#x}"))),
    };
    if taken.dumps().next().is_some() {
        expect.row(row).check_dumps(taken)?;
    }
    let chain = taken.callchain.iter().flat_map(|chain| chain.iter());
    let first = chain.into_iter().find(|&word| word < context::MAX).unwrap_or(ip);
    ensure!(first == ip, "wrong call chain", "call chain: expected {ip:#x}, actual {first:#x}");

    let Some(stack) = taken.stack_user else { return Ok(()) };
    let wanted = (attr.stack_bytes() as u64).min(scene.end_of_memory - sp) as usize & !7;
    let is_full = HEADER + taken.body.len() == LONGEST;
    ensure!(
        stack.reserved == wanted || (is_full && stack.reserved < wanted),
        "wrong size",
        "STACK_USER: expected {wanted} bytes, actual {}",
        stack.reserved
    );
    let offset = usize::try_from(sp.wrapping_sub(hello.rows)).ok();
    if let Some(planted) = offset.and_then(|offset| scene.image.get(offset..)) {
        // x86 pushes a word below a row while it loads it.
        let in_row = (ROW_BYTES - 8).saturating_sub((sp - hello.rows) as usize % ROW_BYTES);
        let length = planted.len().min(in_row).min(stack.reserved);
        let is_right = stack.bytes.starts_with(&planted[..length]);
        ensure!(is_right, "the stack copy is not what sp points at", "STACK_USER at sp {sp:#x}");
    }
    Ok(())
}
